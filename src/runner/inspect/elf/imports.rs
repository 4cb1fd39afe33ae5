//! Which of a program's files calls a function.

use std::path::{Path, PathBuf};

use crate::runner::binary::elf::Elf;
use crate::runner::inspect::subject::file_name;

/// The name of the first file that imports a wanted symbol, and that symbol.
pub fn importer(
    executable: &Path,
    libraries: &[PathBuf],
    wanted: impl Fn(&str) -> bool,
) -> Option<(String, String)> {
    let mut files = std::iter::once(executable).chain(libraries.iter().map(PathBuf::as_path));
    files.find_map(|file| {
        let imports = Elf::open(file).ok()?.imports().ok()?;
        Some((file_name(file), imports.into_iter().find(|symbol| wanted(symbol))?))
    })
}
