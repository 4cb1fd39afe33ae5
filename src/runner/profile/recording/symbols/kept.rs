//! What this runner holds on to, so that a binary that is deleted or replaced keeps its names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Resource, getrlimit};

use super::key;
use crate::runner::base::files::open_regular;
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

/// The lines of a list of generated code, each with its edition, by the address that they start with.
type List = BTreeMap<String, (u32, String)>;

/// By path.
fn lists() -> MutexGuard<'static, BTreeMap<String, List>> {
    static LISTS: Mutex<BTreeMap<String, List>> = Mutex::new(BTreeMap::new());
    LISTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds a file's lines to what is known of a list, which a JVM writes afresh each time.
pub fn add_generated(path: &str, file: &Path) {
    const MOST_BYTES: u64 = 256 << 20;
    let Some(file) = open_regular(file) else { return };
    let mut lists = lists();
    let known = lists.entry(path.into()).or_default();
    let edition = known.values().map(|(edition, _)| edition + 1).max().unwrap_or(0);
    for line in BufReader::new(file.take(MOST_BYTES)).lines().map_while(Result::ok) {
        known.insert(line.split(' ').next().unwrap_or_default().into(), (edition, line));
    }
}

pub fn has_generated(path: &str) -> bool {
    lists().contains_key(path)
}

/// The oldest first.
pub(super) fn generated(path: &str) -> Vec<String> {
    let mut lines: Vec<_> =
        lists().get(path).into_iter().flat_map(|it| it.values().cloned()).collect();
    lines.sort();
    lines.into_iter().map(|(_, line)| line).collect()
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
