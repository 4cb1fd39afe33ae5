//! `mishim setup shell`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Request, Setup, places, script, variables};

#[derive(clap::Args)]
pub struct Args {
    /// The program to ready the boosts for
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Setup for Args {
    fn usual_file(&self) -> Result<PathBuf> {
        places::exports()
    }

    fn text(&self, Request { choices, lib_dir, installs, .. }: Request) -> Result<String> {
        let folder = places::library_folder(lib_dir)?;
        Ok(script::exports(&variables::in_folder(choices, &self.command, &folder, installs)?))
    }

    fn after_writing(&self, file: &Path) -> Option<String> {
        let file = script::quoted(&file.to_string_lossy());
        Some(format!("add this line to your shell's start-up file: [ ! -f {file} ] || . {file}"))
    }

    fn after_removing(&self) -> Option<String> {
        Some("shells that are open keep the variables".into())
    }
}
