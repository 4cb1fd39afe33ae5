//! From a user's choices to the environment that loads the shim. `run`, `profile`, `compare`,
//! `tune` and `setup` all come through here.

use std::ffi::OsString;
use std::path::Path;

use crate::protocol::boost::Boosts;
use crate::runner::boost::{self, Note};
use crate::runner::config::Choices;
use crate::runner::inspect::preflight::{self, Verdict};
use crate::runner::os;
use crate::runner::preload::Environment;

pub struct Request<'a> {
    pub choices: &'a Choices,
    pub library: &'a Path,
    /// The program that the boosts are planned for. It may be empty.
    pub command: &'a [OsString],
    /// Applied on top of the choices, before the boosts see them.
    pub overrides: Environment,
    pub boosts: Boosts,
    /// Whether to examine the program, and leave out a preload that would break it.
    pub preflight: bool,
    /// Whether the runner starts the program itself, which then inherits its seccomp filters.
    pub is_child: bool,
}

pub struct Prepared {
    pub environment: Environment,
    pub verdict: Verdict,
    pub boost_notes: Vec<Note>,
}

impl<'a> Request<'a> {
    pub fn new(choices: &'a Choices, library: &'a Path, command: &'a [OsString]) -> Self {
        let (overrides, boosts) = (Environment::default(), choices.settings().boosts);
        Self { choices, library, command, overrides, boosts, preflight: true, is_child: true }
    }

    pub fn prepare(self) -> Prepared {
        let mut environment = Environment::for_shim(self.choices, self.library);
        if let Some((name, value)) = self.is_child.then(os::filter_variable).flatten() {
            environment.set(name, value);
        }
        environment.override_with(self.overrides);
        let verdict = match self.preflight {
            true => preflight::check(self.command, &self.choices.settings(), &environment),
            false => Verdict::default(),
        };
        if verdict.omit_preload {
            environment.unload_shim();
        }
        let boost_notes = boost::prepare(self.boosts, self.command, &mut environment);
        Prepared { environment, verdict, boost_notes }
    }
}

impl Prepared {
    /// Whatever will not work as asked on this machine.
    pub fn warnings(&self, choices: &Choices) -> Vec<String> {
        let huge_pages = os::huge_page_warning(choices.settings().huge_pages);
        let urgent = self.boost_notes.iter().filter(|note| note.urgent).map(Note::to_string);
        self.verdict.warning.iter().cloned().chain(huge_pages).chain(urgent).collect()
    }
}
