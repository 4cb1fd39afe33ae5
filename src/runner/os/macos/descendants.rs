//! The runner's descendants. On macOS every orphan goes to launchd, out of the runner's sight.

use std::process::Command;

use crate::runner::os::process_tree;

/// macOS has no way to, which is why `--wait-all` is refused.
pub fn adopt_orphans() {}

/// macOS has no way to: after a SIGKILL of the runner, the program runs on.
pub fn kill_with_runner(_: &mut Command) {}

pub fn children() -> Vec<u32> {
    let all = process_tree::everyone().into_iter();
    all.filter(|entry| entry.parent == std::process::id()).map(|entry| entry.pid).collect()
}
