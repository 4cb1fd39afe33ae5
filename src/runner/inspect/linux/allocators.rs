//! The other allocators that are installed as libraries that can be preloaded.

use std::path::PathBuf;

use super::loader_cache;
use crate::runner::binary::elf::{Elf, Target};

pub struct Known {
    pub name: &'static str,
    /// Debian's and Ubuntu's package.
    pub package: &'static str,
    /// File names up to `.so`, the best first.
    stems: &'static [&'static str],
}

pub const KNOWN: &[Known] = &[
    Known { name: "mimalloc", package: "libmimalloc-dev", stems: &["libmimalloc"] },
    Known { name: "jemalloc", package: "libjemalloc2", stems: &["libjemalloc"] },
    Known {
        name: "tcmalloc",
        package: "libtcmalloc-minimal4",
        stems: &["libtcmalloc_minimal", "libtcmalloc"],
    },
];

pub struct Installed {
    /// One of [`KNOWN`].
    pub name: &'static str,
    pub path: PathBuf,
}

/// One library for each known allocator that LD_LIBRARY_PATH or the system's folders hold.
pub fn installed() -> Vec<Installed> {
    let files = library_files();
    let find = |stem: &&str| {
        let prefix = format!("{stem}.so");
        let named = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        };
        files.iter().filter(named).find(|path| replaces_malloc(path)).cloned()
    };
    let locate = |known: &Known| {
        Some(Installed { name: known.name, path: known.stems.iter().find_map(find)? })
    };
    KNOWN.iter().filter_map(locate).collect()
}

fn library_files() -> Vec<PathBuf> {
    let contents = |folder: PathBuf| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.sort();
        files
    };
    let named = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let named = std::env::split_paths(&named).filter(|folder| folder.is_absolute());
    let cached = loader_cache::entries().into_iter().map(|(_, path)| path);
    // A library installed from source may not be in the cache yet.
    let local = ["/usr/local/lib64", "/usr/local/lib"].map(PathBuf::from);
    named.flat_map(contents).chain(cached).chain(local.into_iter().flat_map(contents)).collect()
}

/// Allocators can be built with only prefixed functions, and preloading those changes nothing.
fn replaces_malloc(path: &std::path::Path) -> bool {
    Elf::open(path)
        .is_ok_and(|file| file.target == Target::OURS && file.defines("malloc").unwrap_or(false))
}
