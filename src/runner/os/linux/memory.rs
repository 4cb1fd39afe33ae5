//! The memory of a running process, as the kernel sees it.

use std::fs;
use std::path::Path;

use procfs_core::ProcessCGroups;

use super::proc;
use crate::protocol::residency::{Residency, kib_field, leading_number};

/// The unit of `ru_maxrss`.
pub const MAXRSS_BYTES: u64 = 1024;

/// `None` once the process has ended.
pub fn peak_resident_bytes(pid: u32) -> Option<u64> {
    kib_field(&fs::read(format!("/proc/{pid}/status")).ok()?, b"VmHWM:")
}

/// The kernel walks the process's page tables for this, so it takes a while for a big one.
pub fn residency(pid: u32) -> Option<Residency> {
    Residency::from_rollup(&fs::read(format!("/proc/{pid}/smaps_rollup")).ok()?)
}

/// How much more memory the runner could touch, within the machine's and its control groups' limits.
pub fn available_bytes() -> Option<u64> {
    let machine = kib_field(&fs::read("/proc/meminfo").ok()?, b"MemAvailable:")?;
    let groups =
        proc::read(std::process::id(), "cgroup").map_or(Vec::new(), |all: ProcessCGroups| all.0);
    let rooms = groups
        .iter()
        .flat_map(|group| Path::new(group.pathname.trim_start_matches('/')).ancestors())
        .flat_map(|group| {
            [
                room(&Path::new("/sys/fs/cgroup").join(group), "memory.max", b"\nanon "),
                room(
                    &Path::new("/sys/fs/cgroup/memory").join(group),
                    "memory.limit_in_bytes",
                    b"\ntotal_rss ",
                ),
            ]
        });
    Some(rooms.flatten().fold(machine, u64::min))
}

/// A control group's limit, less the memory in it that the kernel cannot take back.
fn room(group: &Path, limit_file: &str, used_label: &[u8]) -> Option<u64> {
    let limit = leading_number(&fs::read(group.join(limit_file)).ok()?)?;
    let stat = [b"\n", &*fs::read(group.join("memory.stat")).ok()?].concat();
    let used = &stat[memchr::memmem::find(&stat, used_label)? + used_label.len()..];
    Some(limit.saturating_sub(leading_number(used)?))
}
