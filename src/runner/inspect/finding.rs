//! One thing that a check found.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// A plain fact.
    Info,
    /// The shim works, with a limit.
    Warning,
    /// The program's `malloc` calls do not reach the shim.
    NoEffect,
    /// A preload would stop or disturb the program.
    Harmful,
    /// The program cannot be run or read, with or without a preload.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// A stable name for scripts.
    pub id: &'static str,
    pub severity: Severity,
    pub cause: String,
    /// What to do about it. A command to run comes last, after a colon.
    pub advice: String,
}

impl Severity {
    pub fn finding(
        self,
        id: &'static str,
        cause: impl Into<String>,
        advice: impl Into<String>,
    ) -> Finding {
        Finding { id, severity: self, cause: cause.into(), advice: advice.into() }
    }
}

impl Finding {
    /// Whether the shim cannot serve the program.
    pub fn rules_out_shim(&self) -> bool {
        self.severity >= Severity::NoEffect
    }
}
