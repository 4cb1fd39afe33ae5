//! `mishim profile`, checked through the JSON report of what it saved.

mod attach;
mod command;
mod figures;
mod hazards;
mod libraries;
mod listen;
mod python;
mod resident;
mod ruby;
mod runtimes;
pub mod service;
mod snapshots;
mod stacks;
mod web;
mod workers;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, RUNNER, Run, command, compile, mishim, scratch, source};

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

/// Runs one of scripts/, which exits with 0 if all is well.
#[track_caller]
fn run_script(name: &str, variables: &[(&str, &OsStr)]) {
    let mut shell = command("sh");
    shell.arg(source(&format!("commands/profile/scripts/{name}.sh"))).env("MISHIM", RUNNER);
    shell.envs(variables.iter().copied()).succeeds();
}

/// Installs from conda-forge, once for each build folder. Tests that install at once would share
/// the package cache, which one of them may find half unpacked.
fn from_conda(name: &str, options: &[&str], finish: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (prefix, lock) =
        (folder.join(name), std::fs::File::create(folder.join("conda.lock")).unwrap());
    lock.lock().unwrap();
    if !prefix.join("installed").exists() {
        let _ = std::fs::remove_dir_all(&prefix);
        let mut create = command("micromamba");
        create.args([
            "create",
            "-qy",
            "--no-pyc",
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ]);
        create.arg(&prefix).args(options).succeeds();
        finish(&prefix);
        std::fs::write(prefix.join("installed"), "").unwrap();
    }
    prefix
}

/// The first row of a text report.
#[track_caller]
fn first_row(report: &mut Command) -> String {
    let outcome = report.args(["--top", "1"]).succeeds();
    let mut lines = outcome
        .stdout
        .lines()
        .skip_while(|it| !it.starts_with("Top sites") && !it.starts_with("Largest growth"));
    lines.nth(1).unwrap_or_else(|| panic!("{outcome}")).to_owned()
}

pub fn input(name: &str) -> PathBuf {
    source(&format!("commands/profile/inputs/{name}"))
}

#[track_caller]
pub fn snapshot(pid: u32, folder: &TempDir, name: &str) -> PathBuf {
    let file = folder.path().join(name);
    mishim(["snapshot", &pid.to_string(), "-o"]).arg(&file).succeeds().says("Saved");
    file
}

fn growth(now: &Path, base: &Path) -> Command {
    let mut report = mishim(["report"]);
    report.arg(now).arg("--base").arg(base);
    report
}
