//! Finding the list of its generated code that a process wrote.

use std::fs;
use std::time::Duration;

use procfs_core::process::Stat;
use rustix::time::{ClockId, clock_gettime};

use crate::runner::os::proc;
use crate::runner::profile::recording::kept;

/// Covers the coarse clocks of files and processes.
const SLACK: Duration = Duration::from_secs(2);

pub fn path_for(pid: u32) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// Nobody deletes these files, so one that is older than the process is that of an earlier one
/// with its PID. A process that has ended began within `run`.
pub fn find(pid: u32, run: Duration) -> Option<String> {
    let (path, age) = (path_for(pid), age_of(pid).unwrap_or(run));
    // A service may have a /tmp of its own.
    let private = format!("/proc/{pid}/root{path}");
    [path, private].into_iter().find(|path| kept::has_generated(path) || is_newer(path, age))
}

/// Whether a running process has written the file that it knows by `path`.
pub fn is_written(pid: u32, path: &str) -> bool {
    age_of(pid).is_some_and(|age| is_newer(&format!("/proc/{pid}/root{path}"), age))
}

fn is_newer(path: &str, age: Duration) -> bool {
    let written = fs::metadata(path).and_then(|found| found.modified());
    written.is_ok_and(|time| time.elapsed().unwrap_or_default() <= age.saturating_add(SLACK))
}

fn age_of(pid: u32) -> Option<Duration> {
    let ticks = proc::read::<Stat>(pid, "stat")?.starttime;
    let started = ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second();
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    now.checked_sub(Duration::from_millis(started))
}
