//! What the tests share: the runner, the library, C programs and scratch folders.

pub mod cases;
mod compile;
pub mod install;
mod outcome;
pub mod pool;
pub mod postgres;

use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub use compile::{compile, program};
pub use outcome::{Outcome, Run};
use tempfile::TempDir;

pub const RUNNER: &str = env!("CARGO_BIN_EXE_mishim");
/// Where mimalloc's blocks lie, so that an address shows whose block it is.
pub static WINDOW: LazyLock<Range<u64>> = LazyLock::new(|| {
    // SAFETY: getauxval has no preconditions.
    window_near(unsafe { libc::getauxval(libc::AT_RANDOM) })
});

/// The window of a process whose stack is there: just above a quarter of its address space.
pub fn window_near(stack: u64) -> Range<u64> {
    let quarter = stack.next_power_of_two() / 4;
    quarter..quarter + quarter / 2
}

/// The variable with which a C program proves that mimalloc serves it.
pub fn case_window() -> (&'static str, String) {
    ("CASE_WINDOW", format!("{:x}-{:x}", WINDOW.start, WINDOW.end))
}

/// A command that the settings of whoever runs the tests do not reach.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let prefixes = ["MISHIM_", "MIMALLOC_", "MALLOC_", "LD_PRELOAD", "DEBUGINFOD_"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

pub fn mishim<A: AsRef<OsStr>>(arguments: impl IntoIterator<Item = A>) -> Command {
    let mut runner = command(RUNNER);
    runner.args(arguments);
    runner
}

pub fn library() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| mishim(["lib"]).succeeds().stdout.trim_end().into());
    &PATH
}

/// `program` under the bare library.
pub fn preloaded(program: impl AsRef<OsStr>) -> Command {
    let mut command = command(program);
    command.env("LD_PRELOAD", library());
    command
}

/// Runs `mishim run --stats-json FILE ARGUMENTS...` and returns what it wrote as well.
pub fn run_counted<A: AsRef<OsStr>>(
    arguments: impl IntoIterator<Item = A>,
) -> (Outcome, serde_json::Value) {
    let folder = scratch();
    let file = folder.path().join("stats.json");
    let outcome = mishim(["run", "--stats-json"]).arg(&file).args(arguments).finishes();
    assert!(file.exists(), "no statistics were written\n{outcome}");
    (outcome, read_json(&file))
}

pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}

/// A path inside shim-tests/.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("shim-tests").join(relative)
}

pub fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}
