//! The cheap check that `run` makes of a program before it launches it.

use std::ffi::OsString;

#[derive(Default)]
pub struct Verdict {
    /// One line that says why the shim will not help.
    pub warning: Option<String>,
    /// Whether the preload would break the program.
    pub omit_preload: bool,
}

pub fn check(_command: &[OsString]) -> Verdict {
    Verdict::default()
}
