//! Finding a binary's separate debug file.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::binary::Binary;
use super::debuginfod::Debuginfod;
use crate::runner::base::files::open_regular;
use crate::runner::profile::recording::Module;
use crate::runner::profile::recording::code::hexadecimal;

/// Where debug files may be.
pub struct Search {
    pub folders: Vec<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
}

/// A file that says more about `module` than its binary does.
pub fn find(module: &Module, binary: Option<&Binary>, search: &Search) -> Option<Binary> {
    if binary.is_some_and(Binary::has_dwarf) {
        return None;
    }
    let (name, folders) = (module.file_name(), &search.folders);
    by_build_id(&module.build_id, &[format!("{name}.debug"), name.to_owned()], folders)
        .or_else(|| by_debug_link(binary?, &module.build_id, folders))
        // The kernel's own module has no path, and its debug file is the whole kernel's.
        .or_else(|| module.path.contains('/').then(|| search.ask(name, &module.build_id))?)
}

/// The file into which `dwz` moved what several debug files have in common.
pub fn find_supplement(debug: &Binary, search: &Search) -> Option<Binary> {
    let folders = &search.folders;
    let (path, build_id) = debug.parse()?.gnu_debugaltlink().ok()??;
    let (path, build_id) = (Path::new(OsStr::from_bytes(path)), hexadecimal(build_id));
    let moved = path.strip_prefix(super::SYSTEM_DEBUG_FOLDER).unwrap_or(path);
    Binary::open(&debug.folder()?.join(path), &build_id)
        .or_else(|| by_build_id(&build_id, &[moved.to_string_lossy().into_owned()], folders))
        .or_else(|| search.ask(&path.file_name()?.to_string_lossy(), &build_id))
}

impl Search {
    fn ask(&self, name: &str, build_id: &str) -> Option<Binary> {
        self.debuginfod.as_ref()?.debug_file(name, build_id)
    }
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
