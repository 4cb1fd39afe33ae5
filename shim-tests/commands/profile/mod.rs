//! `mishim profile`, checked through the JSON report of what it saved.

mod attach;
mod command;
mod figures;
mod hazards;
mod python;
mod resident;
mod service;
mod snapshots;
mod stacks;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Outcome, Run, compile, mishim, scratch, source};

/// Without frame pointers, as distributions build.
fn build(file: &str, flags: &[&str]) -> PathBuf {
    let flags = [&["-fomit-frame-pointer"], flags, &["-lm"]].concat();
    compile(&source(&format!("support/programs/{file}")), &flags)
}

struct Recorded {
    outcome: Outcome,
    report: Value,
    file_bytes: u64,
}

#[track_caller]
fn record(options: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Recorded {
    let recorded = record_any_ending(options, program, arguments);
    assert!(recorded.outcome.status.success(), "{}", recorded.outcome);
    recorded
}

#[track_caller]
fn record_any_ending(options: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Recorded {
    let folder = scratch();
    let file = folder.path().join("profile");
    let mut runner = mishim(["profile", "-o"]);
    runner.arg(&file).args(options).arg("--").arg(program).args(arguments);
    let outcome = runner.current_dir(&folder).finishes();
    assert!(file.exists(), "no profile was saved\n{outcome}");
    Recorded { outcome, report: report(&file), file_bytes: file.metadata().unwrap().len() }
}

fn report(file: &Path) -> Value {
    serde_json::from_str(&mishim(["report", "--format=json"]).arg(file).succeeds().stdout).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Innermost first.
fn functions(site: &Value) -> Vec<&str> {
    list(&site["stack"]).iter().map(|frame| frame["function"].as_str().unwrap()).collect()
}

impl Recorded {
    fn processes(&self) -> &[Value] {
        list(&self.report["processes"])
    }

    fn sites_in(&self, function: &str) -> Vec<&Value> {
        list(&self.report["sites"]).iter().filter(|site| functions(site)[0] == function).collect()
    }

    #[track_caller]
    fn site(&self, function: &str) -> &Value {
        let sites = self.sites_in(function);
        assert_eq!(sites.len(), 1, "stacks that end in {function}\n{}", self.outcome);
        sites[0]
    }

    /// The blocks and bytes of a figure, over all stacks that end in `function`.
    fn sum(&self, function: &str, figure: &str) -> (u64, u64) {
        let sites = self.sites_in(function);
        let sum = |key: &str| sites.iter().map(|site| site[figure][key].as_u64().unwrap()).sum();
        (sum("count"), sum("bytes"))
    }
}
