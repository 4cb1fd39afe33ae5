//! `mishim doctor`, and the check that `run` shares with it.

mod allocator_checks;
mod commands;
mod machine;
mod macho;
mod macho_file;
mod process;
mod programs;

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, mishim};

fn doctor(program: impl AsRef<OsStr>) -> Command {
    let mut doctor = mishim(["doctor", "--json", "--"]);
    doctor.arg(program);
    doctor
}

#[track_caller]
fn report(doctor: &mut Command) -> Value {
    let report: Value = serde_json::from_str(&doctor.succeeds().stdout).unwrap();
    for finding in report["findings"].as_array().unwrap() {
        assert!(finding["cause"] != "" && finding["advice"] != "", "{finding}");
    }
    report
}

fn ids(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    findings.iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// The text under `key` in the first finding with this id.
#[track_caller]
fn found<'a>(report: &'a Value, id: &str, key: &str) -> &'a str {
    let index = ids(report).iter().position(|&other| other == id);
    let index = index.unwrap_or_else(|| panic!("no finding is {id}: {report:#}"));
    report["findings"][index][key].as_str().unwrap()
}

/// Asserts that this finding rules the shim out, and returns its cause.
#[track_caller]
fn ruled_out(doctor: &mut Command, id: &str) -> String {
    let report = report(doctor);
    assert_eq!(report["preloadable"], false, "{report:#}");
    found(&report, id, "cause").to_owned()
}
