//! Where glibc's loader looks for a library when nothing names a folder.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;

/// The names and paths in /etc/ld.so.cache, for every kind of processor.
pub fn entries() -> Vec<(OsString, PathBuf)> {
    parse(&std::fs::read("/etc/ld.so.cache").unwrap_or_default()).unwrap_or_default()
}

/// The loader's built-in folders, as the common distributions set them.
pub fn default_folders() -> Vec<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let names = [multiarch.as_str(), "lib64", "lib"];
    names.iter().flat_map(|name| ["/", "/usr"].map(|root| Path::new(root).join(name))).collect()
}

fn parse(file: &[u8]) -> Option<Vec<(OsString, PathBuf)>> {
    // Before glibc 2.32, a table in an older format comes first.
    let cache = &file[file.windows(MAGIC.len()).position(|window| window == MAGIC)?..];
    let number = |bytes: &[u8], at: usize| {
        Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let text = |at: usize| {
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(cache.get(at..)?).ok()?.to_bytes()))
    };
    let entries = cache.get(HEADER_BYTES..)?.chunks_exact(ENTRY_BYTES);
    // Entries with capability bits are variants for newer processors; the plain one follows them.
    let plain = entries.take(number(cache, MAGIC.len())?).filter(|entry| entry[16..] == [0; 8]);
    plain
        .map(|entry| Some((text(number(entry, 4)?)?.into(), text(number(entry, 8)?)?.into())))
        .collect()
}
