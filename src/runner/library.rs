//! The library that the runner carries inside it, as a file that the loader can open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::failure::usage;
use super::{cache, files, os};
use crate::protocol::settings::Settings;

const NOTICE_FILE: &str = "libmishim.NOTICE";
const NOTICE: &str = include_str!("../../NOTICE");

pub struct Embedded {
    pub file_name: &'static str,
    pub content: &'static [u8],
}

/// Unpacks the library into the cache, in a folder named by its content.
pub fn path(settings: &Settings) -> Result<PathBuf> {
    let library = os::embedded_library(settings);
    let hash = blake3::hash(library.content).to_hex();
    cache::with_folder(&hash[..16], |folder| unpack(&library, folder))
}

/// Puts the library in `folder`, readable by every user.
pub fn install(settings: &Settings, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    if let Some(reason) = os::preload_obstacle(&folder) {
        return Err(usage(format!("cannot install in {}: {reason}", folder.display())));
    }
    cache::create_readable(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    unpack(&os::embedded_library(settings), &folder)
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
    let well_kept = fs::symlink_metadata(&path)
        .is_ok_and(|found| found.is_file() && found.mode() & 0o777 == 0o755);
    if !well_kept || !fs::read(&path).is_ok_and(|found| found == library.content) {
        files::install(&folder.join(NOTICE_FILE), NOTICE.as_bytes(), 0o644)?;
        files::install(&path, library.content, 0o755)?;
    }
    Ok(path)
}
