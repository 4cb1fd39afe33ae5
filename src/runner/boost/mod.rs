//! The runner's half of the boosts: what must be worked out before launch.

#[cfg(target_os = "linux")]
pub mod builtin_pages;
#[cfg(target_os = "linux")]
pub mod direct_calls;
#[cfg(target_os = "linux")]
mod pg_json;

use std::ffi::OsString;
use std::fmt;

use crate::protocol::boost::{Boost, Boosts, Outcome};
use crate::runner::preload::Environment;

/// What the runner has to say about a boost before launch.
pub struct Note {
    pub boost: Boost,
    /// Follows the boost's name and a colon.
    pub text: String,
    /// Whether to say it even without `--stats`.
    pub urgent: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.boost.name(), self.text)
    }
}

/// Prepares each boost for `command`, adding the variables that it needs. A boost that cannot be
/// prepared is skipped, with a note.
#[cfg(target_os = "linux")]
pub fn prepare(boosts: Boosts, command: &[OsString], environment: &mut Environment) -> Vec<Note> {
    let prepare_one = |boost| match boost {
        Boost::DirectCalls | Boost::PgJson if !cfg!(target_arch = "x86_64") => Some(Note {
            boost,
            text: format!("skipped: {}", Outcome::WrongProcessor.reason()),
            // A bare `--boost` asks for whatever applies.
            urgent: boosts != Boosts::USUAL,
        }),
        Boost::DirectCalls => direct_calls::prepare(command, environment),
        Boost::FaultAhead | Boost::RuntimeHeaps => None,
        Boost::BuiltinPages => builtin_pages::prepare(command, environment),
        Boost::PgJson => pg_json::prepare(command, environment),
    };
    boosts.iter().filter_map(prepare_one).collect()
}

/// macOS has no boosts: the setting is refused as it is read.
#[cfg(target_os = "macos")]
pub fn prepare(_: Boosts, _: &[OsString], _: &mut Environment) -> Vec<Note> {
    Vec::new()
}
