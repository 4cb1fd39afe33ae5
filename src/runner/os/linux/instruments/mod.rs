//! Two tiny binaries that the runner carries for measuring. `build.rs` compiles each by itself.

// Mounted only so that rustfmt and clippy see them.
#[cfg(clippy)]
#[allow(dead_code, unused_attributes, clashing_extern_declarations)]
mod stopwatch;
#[cfg(clippy)]
#[allow(dead_code, unused_attributes, clashing_extern_declarations)]
mod witness;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::runner::{cache, files};

pub fn stopwatch() -> Result<PathBuf> {
    unpack("mishim-stopwatch", include_bytes!(concat!(env!("OUT_DIR"), "/stopwatch")))
}

pub fn witness() -> Result<PathBuf> {
    unpack("mishim-witness.so", include_bytes!(concat!(env!("OUT_DIR"), "/witness")))
}

fn unpack(name: &str, content: &[u8]) -> Result<PathBuf> {
    cache::with_folder(&blake3::hash(content).to_hex()[..16], |folder| {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == content) {
            files::install(&path, content, 0o755)?;
        }
        Ok(path)
    })
}
