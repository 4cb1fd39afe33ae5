//! The cheap check that `run` makes of a program before it launches it.

use std::ffi::OsString;

use super::{Depth, Finding, Severity, examine, resolve, sharp};
use crate::protocol::settings::Settings;
use crate::runner::base::output::printable;
use crate::runner::preload::Environment;

#[derive(Default)]
pub struct Verdict {
    /// One line that says why the shim will not help, or what holds it back.
    pub warning: Option<String>,
    /// Whether the preload would break the program.
    pub omit_preload: bool,
}

/// Says nothing of a program that cannot be run or read: the launch itself says what matters.
pub fn check(command: &[OsString], settings: &Settings, environment: &Environment) -> Verdict {
    let Ok(resolved) = resolve(command, environment) else { return Verdict::default() };
    let findings = examine(&resolved, settings, environment, Depth::Quick);
    findings.iter().find_map(verdict).unwrap_or_default()
}

fn verdict(Finding { id, severity, cause, advice }: &Finding) -> Option<Verdict> {
    // Where a preload is merely ignored it stays, for the sake of the program's children.
    let (warning, omit_preload) = match severity {
        Severity::Harmful => (format!("running without the shim: {cause}; {advice}"), true),
        Severity::NoEffect => (format!("{cause}; {advice}"), false),
        Severity::Warning if *id == sharp::FINDING => (format!("{cause}; {advice}"), false),
        Severity::Info | Severity::Warning | Severity::Error => return None,
    };
    Some(Verdict { warning: Some(printable(&warning)), omit_preload })
}
