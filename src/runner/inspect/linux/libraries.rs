//! The libraries that glibc's loader will give a program, worked out without running anything.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::elf::{DT_RPATH, DT_RUNPATH, DT_SONAME};

use super::loader_cache;
use crate::runner::binary::elf::{Elf, Target};
use crate::runner::preload::Environment;

#[derive(Default)]
pub struct Libraries {
    /// Canonical paths in load order, without the program, preloads, and what `dlopen` adds later.
    pub found: Vec<PathBuf>,
    pub missing: Vec<OsString>,
}

/// Follows `DT_NEEDED` through RPATH, LD_LIBRARY_PATH, RUNPATH, the cache and the default folders.
pub fn loaded_by(executable: &Path, environment: &Environment) -> Result<Libraries> {
    let program = Elf::open(executable)?;
    let library_path = environment.get("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
    let search = Search {
        target: program.target,
        library_path: folders(library_path, executable),
        cache: loader_cache::entries(),
    };
    let mut libraries = Libraries::default();
    let mut known_names = HashSet::new();
    let mut queue = VecDeque::from([Requester::new(&program, executable, &[])?]);
    while let Some(requester) = queue.pop_front() {
        for name in &requester.needed {
            if !known_names.insert(name.clone()) {
                continue;
            }
            let Some((path, library)) = search.find(name, &requester) else {
                libraries.missing.push(name.clone());
                continue;
            };
            known_names.extend(library.text(DT_SONAME)?);
            let canonical = path.canonicalize()?;
            if !libraries.found.contains(&canonical) {
                queue.push_back(Requester::new(&library, &path, &requester.rpath)?);
                libraries.found.push(canonical);
            }
        }
    }
    Ok(libraries)
}

/// A file that names libraries, and where it wants them looked for.
struct Requester {
    path: PathBuf,
    needed: Vec<OsString>,
    /// Its own and those of the files that led to it.
    rpath: Vec<PathBuf>,
    /// If there is one, no RPATH applies to this file's needs.
    runpath: Option<Vec<PathBuf>>,
}

impl Requester {
    fn new(file: &Elf, path: &Path, inherited: &[PathBuf]) -> Result<Self> {
        let runpath = file.text(DT_RUNPATH)?.map(|list| folders(Some(list), path));
        let mut rpath = folders(file.text(DT_RPATH)?.filter(|_| runpath.is_none()), path);
        rpath.extend_from_slice(inherited);
        Ok(Self { path: path.to_owned(), needed: file.needed()?, rpath, runpath })
    }
}

struct Search {
    target: Target,
    library_path: Vec<PathBuf>,
    cache: Vec<(OsString, PathBuf)>,
}

impl Search {
    fn find(&self, name: &OsStr, requester: &Requester) -> Option<(PathBuf, Elf)> {
        let open = |path: PathBuf| {
            let library = Elf::open(&path).ok().filter(|library| library.target == self.target)?;
            Some((path, library))
        };
        if name.as_bytes().contains(&b'/') {
            return open(expand_origin(name.as_bytes(), &requester.path));
        }
        let named = match &requester.runpath {
            Some(runpath) => self.library_path.iter().chain(runpath),
            None => requester.rpath.iter().chain(&self.library_path),
        };
        let cached = self.cache.iter().filter(|entry| entry.0 == name).map(|entry| entry.1.clone());
        let defaults = loader_cache::default_folders().into_iter().map(|folder| folder.join(name));
        named.map(|folder| folder.join(name)).chain(cached).chain(defaults).find_map(open)
    }
}

fn folders(list: Option<OsString>, owner: &Path) -> Vec<PathBuf> {
    let entries = list.iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b':'));
    entries.map(|entry| expand_origin(entry, owner)).collect()
}

fn expand_origin(entry: &[u8], owner: &Path) -> PathBuf {
    let Some(rest) = entry.strip_prefix(b"$ORIGIN").or(entry.strip_prefix(b"${ORIGIN}")) else {
        return OsStr::from_bytes(entry).into();
    };
    let mut path = owner.parent().unwrap_or(owner).as_os_str().to_owned();
    path.push(OsStr::from_bytes(rest));
    path.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_what_the_loader_mapped_into_this_process() {
        let own = std::env::current_exe().unwrap();
        let libraries = loaded_by(&own, &Environment::default()).unwrap();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(libraries.missing.is_empty());
        assert!(libraries.found.iter().all(|path| maps.contains(path.to_str().unwrap())));
        let defines = |path: &&PathBuf| Elf::open(path).unwrap().defines("fopen").unwrap();
        assert_eq!(libraries.found.iter().filter(defines).count(), 1, "only libc has fopen");
    }
}
