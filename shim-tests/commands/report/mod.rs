//! `mishim report`, on a version 1 file and on fresh recordings.

mod choosing;
mod debuginfod;
mod formats;
mod growth;
mod names;
mod page;
mod refusals;
mod releases;
mod symbols;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Run, compile, mishim, source};

/// `mishim profile --exact -- ./orders`, saved in format 1. It proves that old files read, so
/// never make it again.
fn version_1() -> PathBuf {
    source("commands/report/version-1.profile")
}

fn orders(flags: &[&str]) -> PathBuf {
    compile(&source("support/programs/orders.c"), flags)
}

/// Records every allocation of a program into a new file in `folder`.
fn record(folder: &Path, program: &Path, arguments: &[&str]) -> PathBuf {
    let (_, file) = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
    mishim(["profile", "--exact", "-o"])
        .arg(&file)
        .arg("--")
        .arg(program)
        .args(arguments)
        .succeeds();
    file
}

fn report(file: &Path, arguments: &[&str]) -> Command {
    let mut command = mishim(["report"]);
    command.arg(file).args(arguments);
    command
}

fn json(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&command.args(["--format", "json"]).succeeds().stdout).unwrap()
}

/// The folded stacks from `main` inwards. How a program reaches `main` depends on its libc.
fn folded(command: &mut Command) -> Vec<String> {
    let stacks = command.args(["--format", "folded"]).succeeds().stdout;
    stacks.lines().filter_map(|line| Some(line.split_once(";main;")?.1.to_owned())).collect()
}

/// The lines of the summary from `title` to the next title.
fn section<'a>(summary: &'a str, title: &str) -> Vec<&'a str> {
    let lines = summary.lines().skip_while(|line| !line.starts_with(title)).skip(1);
    lines.take_while(|line| line.starts_with(' ')).collect()
}
