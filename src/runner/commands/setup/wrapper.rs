//! `mishim setup wrapper`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::owned_file::{self, Origin};
use super::{Request, Setup, places, script, variables};
use crate::runner::base::failure::usage;
use crate::runner::inspect;
use crate::runner::preload::Environment;

#[derive(clap::Args)]
pub struct Args {
    /// The program, and any arguments that it always gets
    #[arg(required_unless_present_all = ["undo", "output"], trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Setup for Args {
    const MODE: u32 = 0o755;

    fn usual_file(&self) -> Result<PathBuf> {
        let name = Path::new(&self.command[0]).file_name();
        Ok(places::programs()?.join(name.ok_or_else(|| usage("the command names no program"))?))
    }

    fn text(&self, Request { choices, lib_dir, installs, .. }: Request) -> Result<String> {
        let mut command = self.command.clone();
        command[0] = real_program(&command[0])?.into();
        let folder = places::library_folder(lib_dir)?;
        script::wrapper(&variables::in_folder(choices, &command, &folder, installs)?, &command)
    }

    fn after_writing(&self, file: &Path) -> Option<String> {
        let (folder, name) = (file.parent()?, file.file_name()?);
        let found = inspect::locate(name, &Environment::default()).ok();
        let is_first =
            found.is_some_and(|found| found.canonicalize().ok() == file.canonicalize().ok());
        Some(match is_first {
            true => "a shell that is open may need: hash -r".into(),
            false => {
                format!("to run it as {}, put {} first in PATH", name.display(), folder.display())
            }
        })
    }
}

/// The program's absolute path, passing over wrappers, which would otherwise call themselves.
/// Links are kept, since a program may go by its name, and an upgrade may move their target.
fn real_program(name: &OsStr) -> Result<PathBuf> {
    // An empty file is a wrapper that our output is being redirected to.
    let is_wrapper = |file: &Path| {
        file.metadata().is_ok_and(|found| found.len() == 0)
            || owned_file::origin(file) != Origin::Foreign
    };
    let mut environment = Environment::default();
    if let Some(list) = environment.get("PATH") {
        let folders = std::env::split_paths(&list).filter(|folder| !is_wrapper(&folder.join(name)));
        environment.set("PATH", std::env::join_paths(folders)?);
    }
    let program = std::path::absolute(inspect::locate(name, &environment)?)?;
    ensure!(program.is_file(), "{} is not a program", program.display());
    ensure!(
        !is_wrapper(&program),
        "{} is empty or itself a wrapper; name the real program",
        program.display()
    );
    Ok(program)
}
