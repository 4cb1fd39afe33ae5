//! How a copy of jemalloc inside a program takes its options.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::runner::base::files;
use crate::runner::binary::elf::Elf;
use crate::runner::preload::cache;

/// The number is the format of the files in it.
const CACHE_FOLDER: &str = "jemalloc-1";
/// A smaller program is read faster than an answer is stored.
const CACHE_ABOVE_BYTES: u64 = 1 << 20;
const SUFFIX: &str = "MALLOC_CONF";

/// The default is a program without jemalloc.
#[derive(Default, Serialize, Deserialize)]
pub struct Builtin {
    /// What it reads, such as `_RJEM_MALLOC_CONF`. The prefix is chosen when jemalloc is built.
    pub variables: BTreeSet<String>,
    /// Before 5.1 it has no option for huge pages, and complains of options that it lacks.
    pub is_too_old: bool,
}

/// Reads a large program only the first time.
pub fn in_program(path: &Path) -> Result<Builtin> {
    let file = path.metadata()?;
    if file.len() <= CACHE_ABOVE_BYTES {
        return search(path);
    }
    let key = blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex();
    let version = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let entry = cache::with_folder(CACHE_FOLDER, |folder| Ok(folder.join(&key[..32])))?;
    if let Ok((stored, builtin)) = serde_json::from_slice(&fs::read(&entry).unwrap_or_default())
        && version == stored
    {
        return Ok(builtin);
    }
    let builtin = search(path)?;
    // Without the entry, the next launch is only slower.
    let _ = files::install(&entry, &serde_json::to_vec(&(version, &builtin))?, 0o644);
    Ok(builtin)
}

fn search(path: &Path) -> Result<Builtin> {
    let program = Elf::open(path)?;
    let mut variables = BTreeSet::new();
    let (mut is_present, mut knows_huge_pages) = (false, false);
    program.scan(|piece| {
        let holds = |text: &str| memmem::find(piece, text.as_bytes()).is_some();
        is_present |= holds("<jemalloc>: ");
        knows_huge_pages |= holds("metadata_thp");
        variables.extend(memmem::find_iter(piece, SUFFIX).filter_map(|at| variable_at(piece, at)));
    })?;
    let links_version_3 = program.needed()?.iter().any(|name| name == "libjemalloc.so.1");
    Ok(Builtin { variables, is_too_old: links_version_3 || (is_present && !knows_huge_pages) })
}

/// The name that ends with the suffix at `at`, if that is the end of a C string.
fn variable_at(piece: &[u8], at: usize) -> Option<String> {
    let end = at + SUFFIX.len();
    let in_name = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    let start = piece[..at].iter().rposition(|byte| !in_name(byte))? + 1;
    let is_name = piece.get(end) == Some(&0) && !piece[start].is_ascii_digit() && end - start <= 64;
    is_name.then(|| String::from_utf8_lossy(&piece[start..end]).into_owned())
}
