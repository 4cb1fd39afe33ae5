//! Preparing a command to run under the shim, and supervising it.

pub mod supervise;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::runner::base::output;
use crate::runner::boost::{self, Note};
use crate::runner::config::Choices;
use crate::runner::inspect::preflight;
use crate::runner::os::{self, inherited};
use crate::runner::preload::{Environment, library};

/// A program that root starts may drop privileges, and the loader then skips what it cannot read.
fn out_of_reach(library: &Path) -> Option<String> {
    let closed =
        rustix::process::geteuid().is_root().then(|| library::closed_folder(library))??;
    Some(format!(
        "other users cannot enter {}, so a program executed after dropping privileges will not get the shim; set MISHIM_CACHE_DIR to a folder that they can",
        closed.display()
    ))
}

/// A program that is ready to run under the shim.
pub struct Launch {
    /// The program and its arguments; never empty.
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub boost_notes: Vec<Note>,
}

impl Launch {
    /// Checks the program, readies the boosts, and warns of whatever will not work as asked.
    pub fn prepare(choices: &Choices, arguments: Vec<OsString>) -> Result<Self> {
        let settings = choices.settings();
        let library = library::path(&settings)?;
        let mut environment = Environment::for_shim(choices, &library);
        let verdict = preflight::check(&arguments, &settings, &environment);
        if verdict.omit_preload {
            environment.unload_shim();
        }
        let boost_notes = boost::prepare(settings.boosts, &arguments, &mut environment);
        let urgent = boost_notes.iter().filter(|note| note.urgent);
        let warnings =
            [verdict.warning, os::huge_page_warning(settings.huge_pages), out_of_reach(&library)];
        warnings
            .into_iter()
            .flatten()
            .chain(urgent.map(|note| format!("{}: {}", note.boost.name(), note.text)))
            .for_each(output::warn);
        Ok(Self { arguments, environment, boost_notes })
    }

    pub fn program(&self) -> &OsStr {
        &self.arguments[0]
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.arguments[1..]);
        self.environment.apply_to(&mut command);
        inherited::pass_on(&mut command);
        command
    }
}
