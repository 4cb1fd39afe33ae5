//! The library that the runner carries inside it, as a file that the loader can open.

use std::fs;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    cache::with_folder(library.hash, |folder| unpack(&library, folder))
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

fn unpack(library: &Embedded, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(library.file_name);
    if !files::is_installed(&path, library.content, 0o755) {
        files::install(&folder.join(NOTICE_FILE), NOTICE.as_bytes(), 0o644)?;
        files::install(&path, library.content, 0o755)?;
    }
    Ok(path)
}
