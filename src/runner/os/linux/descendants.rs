//! The runner's descendants, orphans included.

use std::os::unix::process::CommandExt;
use std::process::Command;

use procfs_core::process::Stat;
use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

use super::proc;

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
    proc::read(pid, "stat").map(|stat: Stat| stat.ppid as u32)
}

pub fn is_descendant(pid: u32) -> bool {
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid))
        .take(4096)
        .any(|pid| pid == std::process::id())
}

pub fn children() -> Vec<u32> {
    proc::pids().filter(|&pid| parent_of(pid) == Some(std::process::id())).collect()
}
