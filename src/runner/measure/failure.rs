//! Why a candidate had to leave a comparison.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::str::FromStr;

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

/// The statuses that `--ignore-failure` lets pass. None stands for all.
#[derive(Clone, Debug)]
pub struct Ignored(Option<Vec<u8>>);

impl FromStr for Ignored {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "all-non-zero" | "") {
            return Ok(Self(None));
        }
        let codes: Result<_, _> = text.split(',').map(|code| code.trim().parse()).collect();
        codes
            .map(|codes| Self(Some(codes)))
            .or(Err("expected all-non-zero, or statuses up to 255 as in 1,2"))
    }
}

impl Ignored {
    pub fn covers(&self, status: ExitStatus) -> bool {
        let is_listed =
            |codes: &Vec<u8>| codes.iter().any(|&it| exit_code(status) == i32::from(it));
        self.0.as_ref().is_none_or(is_listed)
    }
}

/// As a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
