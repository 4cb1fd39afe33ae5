//! A program that is ready to run under the shim.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::prepare::{Prepared, Request};
use crate::runner::base::output;
use crate::runner::boost::Note;
use crate::runner::config::Choices;
use crate::runner::os::inherited;
use crate::runner::preload::{Environment, library};

pub struct Launch {
    /// The program and its arguments; never empty.
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub boost_notes: Vec<Note>,
}

impl Launch {
    /// Checks the program, prepares the boosts, and warns of whatever will not work as asked.
    pub fn prepare(choices: &Choices, arguments: Vec<OsString>) -> Result<Self> {
        let library = library::path(&choices.settings())?;
        let prepared = Request::new(choices, &library, &arguments).prepare();
        prepared.warnings(choices).into_iter().chain(out_of_reach(&library)).for_each(output::warn);
        let Prepared { environment, boost_notes, .. } = prepared;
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

/// A program that root starts may drop privileges, and the loader then skips what it cannot read.
fn out_of_reach(library: &Path) -> Option<String> {
    let closed =
        rustix::process::geteuid().is_root().then(|| library::closed_folder(library))??;
    Some(format!(
        "other users cannot enter {}, so a program executed after dropping privileges will not get the shim; set MISHIM_CACHE_DIR to a folder that they can",
        closed.display()
    ))
}
