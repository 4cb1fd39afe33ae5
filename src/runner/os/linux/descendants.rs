//! The runner's descendants, orphans included.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

/// Makes orphaned descendants our children, so that daemons can be waited for.
pub fn adopt_orphans() {
    let _ = set_child_subreaper(Some(getpid()));
}

/// Passes on the one signal that the runner cannot forward.
pub fn kill_with_runner(command: &mut Command) {
    let ask = || set_parent_process_death_signal(Some(Signal::KILL)).or(Ok(()));
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(ask) };
}

fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before these fields can hold anything, parentheses too.
    let fields = stat.rsplit(|&byte| byte == b')').next()?;
    std::str::from_utf8(fields).ok()?.split_whitespace().nth(1)?.parse().ok()
}

pub fn is_descendant(pid: u32) -> bool {
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid))
        .take(4096)
        .any(|pid| pid == std::process::id())
}

pub fn children() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| parent_of(pid) == Some(std::process::id())).collect()
}
