//! Running a command to its end, with all that it said at hand when an assertion fails.

use std::fmt;
use std::process::{Command, ExitStatus};

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, stdout, stderr, command } = self;
        write!(out, "{command}\n{status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}

impl Outcome {
    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on standard error\n{self}");
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected {text:?} on standard output\n{self}");
        self
    }
}

pub trait Run {
    fn finishes(&mut self) -> Outcome;

    #[track_caller]
    fn exits_with(&mut self, code: i32) -> Outcome {
        let outcome = self.finishes();
        assert_eq!(outcome.status.code(), Some(code), "{outcome}");
        outcome
    }

    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        self.exits_with(0)
    }
}

impl Run for Command {
    #[track_caller]
    fn finishes(&mut self) -> Outcome {
        let command = format!("{self:?}");
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            command,
        }
    }
}
