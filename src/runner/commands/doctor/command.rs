//! `mishim doctor -- CMD`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use rustix::fs::Access;
use serde_json::json;

use super::diagnosis::Diagnosis;
use crate::protocol::settings::Settings;
use crate::runner::inspect::{self, Depth, Finding, Severity};
use crate::runner::preload::Environment;

pub fn check(command: &[OsString], settings: &Settings) -> Result<Diagnosis> {
    let environment = Environment::default();
    let named = inspect::locate(&command[0], &environment)?;
    let (mut route, executable, mut findings) = match inspect::resolve(command, &environment) {
        Ok(resolved) => {
            let findings = inspect::examine(&resolved, settings, &environment, Depth::Thorough);
            (resolved.route, Some(resolved.executable), findings)
        }
        Err(error) => {
            let advice = "correct the #! line, or install the program that it names";
            let finding = Severity::Error.finding("no-interpreter", format!("{error:#}"), advice);
            (vec![named.clone()], None, vec![finding])
        }
    };
    // A file that is damaged, or is here only to be judged for a Mac, need not be runnable too.
    if !findings
        .iter()
        .any(|found| found.severity == Severity::Error || found.id == inspect::PREDICTION)
    {
        findings.splice(..0, not_executable(&named));
    }
    route.extend(executable.clone());
    route.dedup();
    let route: Vec<_> = route.iter().map(|path| path.to_string_lossy()).collect();
    let preloadable = !findings.iter().any(Finding::rules_out_shim);
    let verdict = match preloadable {
        true => "Preloadable: its malloc calls would reach the shim.",
        false => "Not preloadable.",
    };
    Ok(Diagnosis {
        summary: vec![route.join(" -> "), verdict.into()],
        facts: json!({
            "executable": executable.as_deref().map(Path::to_string_lossy),
            "route": route,
            "preloadable": preloadable,
        }),
        findings,
    })
}

fn not_executable(file: &Path) -> Option<Finding> {
    rustix::fs::access(file, Access::EXEC_OK).err()?;
    let path = file.to_string_lossy();
    Some(Severity::Error.finding(
        "not-executable",
        format!("this user may not execute {path}"),
        format!("unless its folder is mounted noexec: chmod +x {}", shell_words::quote(&path)),
    ))
}
