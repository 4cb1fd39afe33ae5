//! Why a candidate had to leave a comparison.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Failure {
    pub reason: String,
    pub exit_code: Option<i32>,
    pub last_output: Vec<String>,
}

impl Failure {
    pub fn new(reason: String, last_output: Vec<String>) -> Self {
        Self { reason, exit_code: None, last_output }
    }

    pub fn ended(what: &str, status: ExitStatus, last_output: Vec<String>) -> Self {
        let reason = match status.code() {
            Some(code) => format!("{what} exited with status {code}"),
            None => format!("{what} was killed by {status}").replacen("signal:", "signal", 1),
        };
        Self { reason, exit_code: Some(exit_code(status)), last_output }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}

/// As a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
