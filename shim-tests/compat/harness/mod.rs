//! Building and running the cases in shim-tests/compat/.
//!
//! A case is NAME.c or NAME.cpp, and passes by printing `ok` and exiting with 0. NAME.plugin.c(pp)
//! becomes a shared object whose path is the case's first argument; it is also linked in if the
//! case names one of its symbols. NAME.preload.c is the same, but never linked in.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{Outcome, command, compile, source};

const WITNESS_PREFIX: &str = "malloc is in ";

pub fn case_names() -> BTreeSet<String> {
    let files = fs::read_dir(source("compat")).unwrap().map(|entry| entry.unwrap().path());
    let sources =
        files.filter(|file| file.extension().is_some_and(|end| end == "c" || end == "cpp"));
    sources.map(|file| file.file_prefix().unwrap().to_str().unwrap().to_owned()).collect()
}

pub fn is_sanitized(case: &str) -> bool {
    case.starts_with("asan_")
}

pub struct Case {
    program: PathBuf,
    companion: Option<PathBuf>,
}

impl Case {
    pub fn build(name: &str) -> Self {
        let shared = |role| Some(compile(&find(&format!("{name}.{role}"))?, &["-fPIC", "-shared"]));
        let plugin = shared("plugin");
        let witness = compile(&source("compat/harness/witness.c"), &["-fPIC", "-c"]);
        let mut flags = vec![witness.to_str().unwrap()];
        flags.extend(plugin.as_deref().and_then(Path::to_str));
        flags.extend(is_sanitized(name).then_some("-fsanitize=address"));
        let file = find(name).unwrap_or_else(|| panic!("there is no case {name}"));
        Self { program: compile(&file, &flags), companion: plugin.or_else(|| shared("preload")) }
    }

    /// The case behind `prefix`, with a time limit, in `folder` so that a core dump lands there.
    pub fn command(&self, prefix: &[impl AsRef<OsStr>], folder: &Path) -> Command {
        let mut limited = command("timeout");
        limited
            .args(["--kill-after=5", "40"])
            .args(prefix)
            .arg(&self.program)
            .args(&self.companion);
        limited.current_dir(folder).stdin(Stdio::null());
        limited
    }
}

pub fn passed(outcome: &Outcome) -> bool {
    outcome.status.success() && outcome.stdout == "ok\n"
}

/// The library that served `malloc` when the case started.
pub fn allocator_of(outcome: &Outcome) -> Option<&Path> {
    outcome.stderr.lines().find_map(|line| line.strip_prefix(WITNESS_PREFIX)).map(Path::new)
}

fn find(stem: &str) -> Option<PathBuf> {
    ["c", "cpp"]
        .iter()
        .map(|end| source(&format!("compat/{stem}.{end}")))
        .find(|file| file.exists())
}
