//! What this runner holds on to, so that a binary that is deleted or replaced keeps its names.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Resource, getrlimit};

use super::key;
use crate::runner::profile::recording::Module;

pub enum Kept {
    File(File),
    /// Read from the process's memory, since its file could not be opened.
    Exports(Arc<[Export]>),
}

pub struct Export {
    pub code: Range<u64>,
    pub name: String,
}

/// By path and build ID. Like the descriptors in it, it belongs to the whole process.
fn all() -> MutexGuard<'static, BTreeMap<(String, String), Kept>> {
    static ALL: Mutex<BTreeMap<(String, String), Kept>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Leaves half of the descriptors for the runner's other work.
pub fn add(path: &str, build_id: &[u8], find: impl FnOnce() -> Option<Kept>) {
    let key = (path.to_owned(), crate::runner::profile::recording::code::hexadecimal(build_id));
    let (room, mut all) = (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2, all());
    if !all.contains_key(&key) && (all.len() as u64) < room {
        all.extend(find().map(|kept| (key, kept)));
    }
}

pub(super) fn path(module: &Module) -> Option<PathBuf> {
    match all().get(&key(module))? {
        Kept::File(file) => Some(format!("/dev/fd/{}", file.as_raw_fd()).into()),
        Kept::Exports(_) => None,
    }
}

pub(super) fn exports(module: &Module) -> Arc<[Export]> {
    match all().get(&key(module)) {
        Some(Kept::Exports(exports)) => exports.clone(),
        _ => Arc::default(),
    }
}
