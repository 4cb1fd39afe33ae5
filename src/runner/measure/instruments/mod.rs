//! Two tiny binaries that the runner carries for measuring. The build script compiles each by itself.

// Mounted only so that rustfmt and clippy see them.
#[cfg(clippy)]
#[allow(dead_code, unused_attributes, clashing_extern_declarations)]
mod probe;
#[cfg(clippy)]
#[allow(dead_code, unused_attributes, clashing_extern_declarations)]
mod stopwatch;

use std::path::PathBuf;

use anyhow::Result;

use crate::runner::base::files;
use crate::runner::preload::cache;

/// It leaves out the runner's name, so that `pkill -9 mishim` spares it and it can end the command.
pub const STOPWATCH_NAME: &str = "tree-stopwatch";

pub fn stopwatch() -> Result<PathBuf> {
    unpack(STOPWATCH_NAME, include_bytes!(concat!(env!("OUT_DIR"), "/stopwatch")))
}

pub fn probe() -> Result<PathBuf> {
    unpack("mishim-probe.so", include_bytes!(concat!(env!("OUT_DIR"), "/probe")))
}

fn unpack(name: &str, content: &[u8]) -> Result<PathBuf> {
    cache::with_folder(&blake3::hash(content).to_hex()[..16], |folder| {
        let path = folder.join(name);
        if !files::is_installed(&path, content, 0o755) {
            files::install(&path, content, 0o755)?;
        }
        Ok(path)
    })
}
