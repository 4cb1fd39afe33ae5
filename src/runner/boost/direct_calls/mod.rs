//! Plans the direct calls of a command's libraries, and of those that earlier runs asked for.

mod branches;
mod planner;
mod self_checking;
mod shortcuts;
mod store;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use store::Store;

use super::Note;
use crate::protocol::boost::Boost;
use crate::protocol::plan::{FOLDER_VARIABLE, cost};
use crate::runner::base::output::printable;
use crate::runner::binary::machine_code::Binary;
use crate::runner::inspect::{self, libraries};
use crate::runner::preload::{Environment, cache};

pub fn prepare(command: &[OsString], environment: &mut Environment) -> Option<Note> {
    let note = |text, urgent| Note { boost: Boost::DirectCalls, text, urgent };
    let unnamed =
        match cache::with_folder("plans", |folder| plan_into(folder, command, environment)) {
            Ok(unnamed) => unnamed,
            Err(error) => return Some(note(format!("cannot keep plans: {error:#}"), true)),
        };
    let names =
        printable(&unnamed.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>().join(", "));
    (!names.is_empty())
        .then(|| note(format!("no plan can be kept without a build ID: {names}"), false))
}

/// Brings the plans in `folder` up to date for `command`, which may be empty, and points the shim
/// at them. Returns the libraries that lack a build ID.
pub fn plan_into(
    folder: &Path,
    command: &[OsString],
    environment: &mut Environment,
) -> Result<Vec<PathBuf>> {
    environment.set(FOLDER_VARIABLE, folder);
    // What is wrong with the command is for the launch to say.
    let libraries = candidates(command, environment).unwrap_or_default();
    Store { folder }.update(&libraries)?;
    let unnamed = libraries.into_iter().filter(|library| library.binary.build_id.is_none());
    Ok(unnamed.map(|library| library.path).collect())
}

struct Library {
    path: PathBuf,
    binary: Binary,
}

impl Library {
    fn open(path: &Path) -> Option<Self> {
        Some(Self { path: path.to_owned(), binary: Binary::open(path).ok()? })
    }
}

/// The libraries for which the shim will look for a plan.
fn candidates(command: &[OsString], environment: &Environment) -> Result<Vec<Library>> {
    if command.is_empty() {
        return Ok(Vec::new());
    }
    let executable = inspect::resolve(command, environment)?.executable;
    let paths = libraries::loaded_by(&executable, environment)?.found;
    let mut libraries: Vec<_> = paths
        .iter()
        .filter(|path| !cost::is_runtime(path.as_os_str().as_bytes()))
        .filter_map(|path| Library::open(path))
        .collect();
    let sizes = libraries.iter().map(|library| library.binary.code_bytes());
    let code_bytes = sizes.fold(Binary::open(&executable)?.code_bytes(), u64::saturating_add);
    libraries.retain(|library| cost::Program { code_bytes }.considers(library.binary.code_bytes()));
    Ok(libraries)
}
