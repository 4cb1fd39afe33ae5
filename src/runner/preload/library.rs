//! The library that the runner carries inside it, as a file that the loader can open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::cache;
use super::loader::Embedded;
use super::loader::{embedded_library, preload_obstacle};
use crate::protocol::settings::Settings;
use crate::runner::base::failure::usage;
use crate::runner::base::files;

const NOTICE_FILE: &str = "libmishim.NOTICE";
const NOTICE: &str = include_str!("../../../NOTICE");

/// Unpacks the library into the cache, in a folder named by its content.
pub fn path(settings: &Settings) -> Result<PathBuf> {
    let library = embedded_library(settings);
    cache::with_folder(library.hash, |folder| unpack_unless_unchanged(&library, folder))
}

/// Puts the library in `folder`, readable by every user.
pub fn install(settings: &Settings, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    if let Some(reason) = preload_obstacle(&folder) {
        return Err(usage(format!("cannot install in {}: {reason}", folder.display())));
    }
    cache::create_readable(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    unpack(&embedded_library(settings), &folder)
}

/// The folder on the way to `library` that keeps other users from loading it.
pub fn closed_folder(library: &Path) -> Option<&Path> {
    library
        .ancestors()
        .skip(1)
        .find(|folder| fs::metadata(folder).is_ok_and(|found| found.mode() & 0o001 == 0))
}

pub fn is_shim(library: &Path) -> bool {
    library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmishim"))
}

/// Reading the library would be the slowest step of a launch, so a stamp notes that it was whole.
fn unpack_unless_unchanged(library: &Embedded, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(library.file_name);
    let stamp = path.with_added_extension("checked");
    let Some(identity) = settled_identity(&path) else { return unpack(library, folder) };
    if !files::is_installed(&stamp, identity.as_bytes(), 0o644) {
        unpack(library, folder)?;
        // Without it, the next launch only has to check again.
        let _ = files::install(&stamp, identity.as_bytes(), 0o644);
    }
    Ok(path)
}

/// A text that any change to the file alters. A file that has just changed has none, because the
/// file system's clock could give a second change the same time.
fn settled_identity(path: &Path) -> Option<String> {
    let found = fs::symlink_metadata(path).ok()?;
    let changed = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32);
    let age = UNIX_EPOCH.checked_add(changed)?.elapsed().ok()?;
    (age > Duration::from_secs(2)).then(|| format!("{} {} {changed:?}\n", found.ino(), found.len()))
}

fn unpack(library: &Embedded, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(library.file_name);
    if !files::is_installed(&path, library.content, 0o755) {
        files::install(&folder.join(NOTICE_FILE), NOTICE.as_bytes(), 0o644)?;
        files::install(&path, library.content, 0o755)?;
    }
    Ok(path)
}
