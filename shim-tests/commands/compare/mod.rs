//! `mishim compare`. Verdicts are tested on printed metrics, which no busy machine can disturb.

mod exports;
mod failures;
mod hyperfine_options;
mod killed;
mod measures;
mod memory;
mod metrics;
mod programs;
mod proof;
mod rivals;
mod same_work;
mod servers;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Run, mishim, read_json, scratch};

/// A scratch folder in which comparisons run.
struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(scratch())
    }

    /// `options` is split at spaces, and `more` is taken as it is.
    fn command(&self, options: &str, more: &[&str]) -> Command {
        let mut command = mishim(["compare", "--export-json", "results.json"]);
        command.args(options.split_whitespace()).args(more).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn compare(&self, options: &str, more: &[&str]) -> Outcome {
        self.command(options, more).succeeds()
    }

    fn document(&self) -> Value {
        read_json(&self.0.path().join("results.json"))
    }

    /// One key of every result.
    fn column(&self, key: &str) -> Value {
        self.document()["results"].as_array().unwrap().iter().map(|one| one[key].clone()).collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// Asserts that none of the processes whose numbers a command wrote to `pids` is left.
    #[track_caller]
    fn assert_none_left(&self) {
        let pids = self.read("pids");
        assert!(!pids.is_empty());
        for pid in pids.lines() {
            assert!(!Path::new("/proc").join(pid).exists(), "process {pid} is still there");
        }
    }

    /// Sends `signal` to the runner alone, once a command has written to `stuck`.
    fn interrupt(&self, mut command: Command, signal: i32) -> Option<i32> {
        // SAFETY: `signal` is async-signal-safe. A test run in the background may ignore SIGINT.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut runner = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let started = Instant::now();
        while self.read("stuck").is_empty() && started.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(10));
        }
        // SAFETY: the process is our own child, and has not been waited for.
        unsafe { libc::kill(runner.id() as i32, signal) };
        runner.wait().unwrap().code()
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn mebibytes(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap() / f64::from(1 << 20)
}
