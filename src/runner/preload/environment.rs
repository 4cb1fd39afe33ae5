//! The variables that a program starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use super::library;
use super::loader::{PRELOAD_VARIABLE, preload_entries};
use crate::protocol::settings::Key;
use crate::runner::config::Choices;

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

    pub fn override_with(&mut self, stronger: Self) {
        self.changes.extend(stronger.changes);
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
        self.set(PRELOAD_VARIABLE, list);
    }

    /// Takes every copy of the shim out of the preloaded libraries.
    pub fn unload_shim(&mut self) {
        match self.other_preloads().join(OsStr::new(":")) {
            list if list.is_empty() => self.remove(PRELOAD_VARIABLE),
            list => self.set(PRELOAD_VARIABLE, list),
        }
    }

    fn other_preloads(&self) -> Vec<OsString> {
        let list = self.get(PRELOAD_VARIABLE).unwrap_or_default();
        preload_entries(&list)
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
