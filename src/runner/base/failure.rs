//! The runner's own failures, and the exit status of each.

use std::ffi::OsStr;
use std::{fmt, io};

use super::output;

const USAGE: i32 = 2;
const RUNNER_FAILED: i32 = 125;
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// An error with an exit status of its own. Any other error exits with 125, as `env` does.
#[derive(Debug)]
struct Failure {
    status: i32,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// The user asked for something that makes no sense.
pub fn usage(message: impl fmt::Display) -> anyhow::Error {
    Failure { status: USAGE, message: message.to_string() }.into()
}

pub fn cannot_run(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE };
    Failure { status, message: format!("cannot run {}: {error}", program.display()) }.into()
}

/// Prints the error and returns its exit status.
pub fn print(error: &anyhow::Error) -> i32 {
    output::warn(format_args!("{error:#}"));
    error.downcast_ref::<Failure>().map_or(RUNNER_FAILED, |failure| failure.status)
}

/// "; did you mean ...?" with the valid word that is nearest to a wrong one.
pub fn suggestion<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.trim().to_lowercase();
    let similarity = |word: &str| {
        strsim::normalized_damerau_levenshtein(&wrong, word) + strsim::jaro_winkler(&wrong, word)
    };
    let nearest = valid.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    nearest.map(|word| format!("; did you mean '{word}'?")).unwrap_or_default()
}
