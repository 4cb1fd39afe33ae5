//! Building and running cases: small C and C++ programs that each check one behaviour.
//!
//! A case is NAME.c or NAME.cpp, and passes by printing `ok` and exiting with 0. NAME.plugin.c(pp)
//! becomes a shared object whose path is the case's first argument; it is also linked in if the
//! case names one of its symbols. NAME.preload.c is the same, but never linked in.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Outcome, command, compile, source};

const PROBE_PREFIX: &str = "malloc is in ";

/// The source files of a suite, which is a folder of shim-tests/ with a subfolder for each subject.
fn sources(suite: &str) -> impl Iterator<Item = PathBuf> {
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(source(suite)).filter(|path| path.is_dir()).flat_map(entries);
    files.filter(|file| file.extension().is_some_and(|end| end == "c" || end == "cpp"))
}

pub fn case_names(suite: &str) -> BTreeSet<String> {
    sources(suite).map(|file| file.file_prefix().unwrap().to_str().unwrap().to_owned()).collect()
}

pub fn is_sanitized(case: &str) -> bool {
    case.starts_with("asan_")
}

pub struct Case {
    pub program: PathBuf,
    companion: Option<PathBuf>,
}

impl Case {
    pub fn build(suite: &str, name: &str) -> Self {
        let find = |stem: &str| sources(suite).find(|file| file.file_stem().unwrap() == stem);
        let shared = |role| Some(compile(&find(&format!("{name}.{role}"))?, &["-fPIC", "-shared"]));
        let plugin = shared("plugin");
        let probe = compile(&source("support/programs/allocator_probe.c"), &["-fPIC", "-c"]);
        let mut flags = vec![probe.to_str().unwrap()];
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
    outcome.stderr.lines().find_map(|line| line.strip_prefix(PROBE_PREFIX)).map(Path::new)
}

/// Makes a test `SUBJECT::NAME` that calls `check("NAME")` for each case, and one test that the
/// list leaves out no file of the suite.
macro_rules! test_each_case {
    ($suite:literal, $check:ident, {
        $($subject:ident { $($(#[$attribute:meta])* $name:ident,)* })*
    }) => {
        $(mod $subject {$(
            #[test]
            $(#[$attribute])*
            fn $name() {
                super::$check(stringify!($name));
            }
        )*})*

        #[test]
        fn every_case_file_has_a_test() {
            let listed = [$($(stringify!($name).to_owned(),)*)*].into();
            let files = $crate::support::cases::case_names($suite);
            assert_eq!(files.symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);
        }
    };
}
pub(crate) use test_each_case;
