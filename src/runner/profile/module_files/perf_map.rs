//! Finding the list of its generated code that a process wrote.

use std::fs;
use std::time::Duration;

use procfs_core::process::Stat;
use rustix::time::{ClockId, clock_gettime};

use crate::runner::os::proc;

/// Covers the coarse clocks of files and processes.
const SLACK: Duration = Duration::from_secs(2);

/// Nobody deletes these files, so one that is older than the process is that of an earlier one
/// with its PID. A process that has ended began within `run`.
pub fn find(pid: u32, run: Duration) -> Option<String> {
    let age = age_of(pid).unwrap_or(run).saturating_add(SLACK);
    let is_its_own = |path: &String| {
        let written = fs::metadata(path).and_then(|found| found.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() <= age)
    };
    // A service may have a /tmp of its own.
    [format!("/tmp/perf-{pid}.map"), format!("/proc/{pid}/root/tmp/perf-{pid}.map")]
        .into_iter()
        .find(is_its_own)
}

fn age_of(pid: u32) -> Option<Duration> {
    let ticks = proc::read::<Stat>(pid, "stat")?.starttime;
    let started = ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second();
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    now.checked_sub(Duration::from_millis(started))
}
