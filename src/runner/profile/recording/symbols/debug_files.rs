//! Opening the very binary that ran, and finding its separate debug file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

use crate::runner::profile::recording::Module;
use crate::runner::profile::recording::code::hexadecimal;

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

/// Is read on demand and not mapped, so a file that shrinks meanwhile cannot kill the runner.
pub struct Binary {
    path: PathBuf,
    content: ReadCache<File>,
}

impl Binary {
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

    fn folder(&self) -> Option<PathBuf> {
        Some(self.path.canonicalize().ok()?.parent()?.to_owned())
    }
}

/// The path comes from another process or from a file, and could name a pipe or a device.
fn open_regular(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

/// A file that says more about `module` than its binary does.
pub fn find(module: &Module, binary: Option<&Binary>, folders: &[PathBuf]) -> Option<Binary> {
    if binary.is_some_and(Binary::has_dwarf) {
        return None;
    }
    let name = module.file_name();
    by_build_id(&module.build_id, &[format!("{name}.debug"), name.to_owned()], folders)
        .or_else(|| by_debug_link(binary?, &module.build_id, folders))
}

/// The file into which `dwz` moved what several debug files have in common.
pub fn find_supplement(debug: &Binary, folders: &[PathBuf]) -> Option<Binary> {
    let (path, build_id) = debug.parse()?.gnu_debugaltlink().ok()??;
    let (path, build_id) = (Path::new(OsStr::from_bytes(path)), hexadecimal(build_id));
    let moved = path.strip_prefix(super::SYSTEM_DEBUG_FOLDER).unwrap_or(path);
    Binary::open(&debug.folder()?.join(path), &build_id)
        .or_else(|| by_build_id(&build_id, &[moved.to_string_lossy().into_owned()], folders))
}

/// Tries gdb's layout, then that of debuginfod's cache, then `names`.
fn by_build_id(build_id: &str, names: &[String], folders: &[PathBuf]) -> Option<Binary> {
    let (first, rest) = build_id.split_at_checked(2)?;
    let layouts = [format!(".build-id/{first}/{rest}.debug"), format!("{build_id}/debuginfo")];
    let open_in = |folder: &PathBuf| {
        layouts.iter().chain(names).find_map(|name| Binary::open(&folder.join(name), build_id))
    };
    folders.iter().find_map(open_in)
}

fn by_debug_link(binary: &Binary, build_id: &str, folders: &[PathBuf]) -> Option<Binary> {
    let (name, checksum) = binary.parse()?.gnu_debuglink().ok()??;
    let beside = binary.folder()?;
    let relative = beside.strip_prefix("/").ok()?;
    let mirrors = folders.iter().flat_map(|folder| [folder.join(relative), folder.clone()]);
    [beside.clone(), beside.join(".debug")]
        .into_iter()
        .chain(mirrors)
        .map(|folder| folder.join(OsStr::from_bytes(name)))
        .filter(|path| !build_id.is_empty() || checksum_of(path) == Some(checksum))
        .filter_map(|path| Binary::open(&path, build_id))
        .find(|found| found.parse().is_some_and(|file| file.symbol_table().is_some()))
}

fn checksum_of(path: &Path) -> Option<u32> {
    let mut reader = flate2::CrcReader::new(open_regular(path)?);
    io::copy(&mut reader, &mut io::sink()).ok()?;
    Some(reader.crc().sum())
}
