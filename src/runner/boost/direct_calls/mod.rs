//! Plans the direct calls of a command's libraries, and of those that earlier runs asked for.

mod branches;
mod planner;
mod shortcuts;
mod store;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use store::Store;

use super::Note;
use super::machine_code::Binary;
use crate::protocol::boost::Boost;
use crate::protocol::plan::{FOLDER_VARIABLE, cost};
use crate::runner::launch::Environment;
use crate::runner::output::printable;
use crate::runner::{cache, inspect, os};

pub fn prepare(command: &[OsString], environment: &mut Environment) -> Option<Note> {
    // Elsewhere the shim says that it stood aside.
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let note = |text, urgent| Note { boost: Boost::DirectCalls, text, urgent };
    // What is wrong with the command is for the launch to say.
    let libraries = candidates(command, environment).unwrap_or_default();
    let planned = cache::with_folder("plans", |folder| {
        environment.set(FOLDER_VARIABLE, folder);
        Store { folder }.update(&libraries)
    });
    if let Err(error) = planned {
        return Some(note(format!("cannot keep plans: {error:#}"), true));
    }
    let anonymous = libraries.iter().filter(|library| library.binary.build_id.is_none());
    let names: Vec<_> = anonymous.map(|library| library.path.to_string_lossy()).collect();
    let text = format!("no plan can be kept without a build ID: {}", printable(&names.join(", ")));
    (!names.is_empty()).then(|| note(text, false))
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
    let paths = os::libraries::loaded_by(&executable, environment)?.found;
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
