//! The variants of programs/whose_malloc.c, and a way to put programs and scripts in a folder.

use std::path::{Path, PathBuf};

use super::{Run, command, compile, source};

pub fn whose_malloc(flags: &[&str]) -> PathBuf {
    compile(&source("support/programs/whose_malloc.c"), &[&["-fPIE", "-pie"], flags].concat())
}

/// Copies by another process: a file that this one has open for writing cannot be executed.
pub fn install(from: &Path, to: impl Into<PathBuf>) -> PathBuf {
    let to = to.into();
    command("install").args(["-D", "-m755"]).args([from, &to]).succeeds();
    to
}

pub fn executable(content: impl AsRef<[u8]>, path: impl Into<PathBuf>) -> PathBuf {
    let draft = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&draft, content).unwrap();
    install(draft.path(), path)
}
