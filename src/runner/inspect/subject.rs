//! What is examined, and how closely.

use std::path::Path;

use crate::protocol::settings::Settings;
use crate::runner::preload::Environment;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what rules the shim out, from a few small reads.
    Quick,
    /// Also its limits, for which the program is read in full and its libraries in part.
    Thorough,
}

/// A program and the way it would be run.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub executable: &'a Path,
    /// The path that it is started by, which may be a link with another name.
    pub started_as: &'a Path,
    pub settings: &'a Settings<'a>,
    pub environment: &'a Environment,
    pub depth: Depth,
}

impl Subject<'_> {
    pub fn name(&self) -> String {
        file_name(self.started_as)
    }
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
