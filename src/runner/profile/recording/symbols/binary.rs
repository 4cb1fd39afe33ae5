//! Opening the very binary that ran.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

use super::kept;
use crate::runner::base::files::open_regular;
use crate::runner::profile::recording::Module;
use crate::runner::profile::recording::code::hexadecimal;

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

/// Is read on demand and not mapped, so a file that shrinks meanwhile cannot kill the runner.
pub struct Binary {
    path: PathBuf,
    content: ReadCache<File>,
}

impl Binary {
    /// The file that ran, even if it has since been deleted or replaced.
    pub fn of(module: &Module) -> Option<Self> {
        let open = |path: &Path| Self::open(path, &module.build_id);
        let binary = kept::path(module).and_then(|path| open(&path));
        let binary = binary.or_else(|| open(Path::new(&module.path)))?;
        Some(Self { path: module.path.clone().into(), ..binary })
    }

    /// Opens an object file if it has this build ID. An empty one matches any.
    pub fn open(path: &Path, build_id: &str) -> Option<Self> {
        let binary = Self { path: path.to_owned(), content: ReadCache::new(open_regular(path)?) };
        let found = binary.parse()?.build_id().ok().flatten().map(hexadecimal);
        (build_id.is_empty() || found.as_deref() == Some(build_id)).then_some(binary)
    }

    pub fn parse(&self) -> Option<Parsed<'_>> {
        object::File::parse(&self.content).ok()
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }

    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.path.canonicalize().as_deref().unwrap_or(&self.path).parent()?.to_owned())
    }
}
