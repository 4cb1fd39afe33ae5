//! Turning a user's choices into the environment of a program.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::boost::{self, Note};
use super::choices::Choices;
use super::{inherited, library, os, output, preflight};
use crate::protocol::settings::Key;

/// Changes to the runner's own environment.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    changes: BTreeMap<OsString, Option<OsString>>,
}

impl Environment {
    /// Preloads `library` with exactly these choices, whatever `MISHIM_*` variables are set.
    pub fn for_shim(choices: &Choices, library: &Path) -> Self {
        let mut environment = Self::default();
        for key in Key::ALL {
            environment.remove(key.declaration().variable);
        }
        for (key, text) in choices.iter() {
            environment.set(key.declaration().variable, text);
        }
        environment.preload(library);
        environment
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.changes.insert(name.into(), Some(value.into()));
    }

    pub fn remove(&mut self, name: impl Into<OsString>) {
        self.changes.insert(name.into(), None);
    }

    /// The value that the program will see.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        self.changes.get(name.as_ref()).cloned().unwrap_or_else(|| std::env::var_os(name))
    }

    /// The variables that these changes set.
    pub fn assignments(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.changes.iter().filter_map(|(name, value)| Some((name.as_os_str(), value.as_deref()?)))
    }

    /// Puts `library` in front of whatever is preloaded already, in place of any copy of the shim.
    pub fn preload(&mut self, library: &Path) {
        let mut list = library.as_os_str().to_owned();
        for other in self.other_preloads() {
            list.extend([OsStr::new(":"), &other]);
        }
        self.set(os::PRELOAD_VARIABLE, list);
    }

    /// Takes every copy of the shim out of the preloaded libraries.
    pub fn unload_shim(&mut self) {
        match self.other_preloads().join(OsStr::new(":")) {
            list if list.is_empty() => self.remove(os::PRELOAD_VARIABLE),
            list => self.set(os::PRELOAD_VARIABLE, list),
        }
    }

    fn other_preloads(&self) -> Vec<OsString> {
        let list = self.get(os::PRELOAD_VARIABLE).unwrap_or_default();
        os::preload_entries(&list)
            .filter(|entry| !library::is_shim(Path::new(entry)))
            .map(OsStr::to_owned)
            .collect()
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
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
