//! The memory of a running process, as the kernel sees it.

use std::fs;

use super::control_group;
use crate::protocol::residency::{Residency, kib_field};

/// The unit of `ru_maxrss`.
pub const MAXRSS_BYTES: u64 = 1024;

/// `None` once the process has ended.
pub fn peak_resident_bytes(pid: u32) -> Option<u64> {
    kib_field(&fs::read(format!("/proc/{pid}/status")).ok()?, b"VmHWM:")
}

/// The kernel walks the process's page tables for this, so it takes a while for a big one.
pub fn residency(pid: u32) -> Option<Residency> {
    residency_and_pss(pid).map(|(residency, _)| residency)
}

pub fn residency_and_pss(pid: u32) -> Option<(Residency, u64)> {
    let text = fs::read(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let pss = kib_field(&text, b"Pss:")? + kib_field(&text, b"Private_Hugetlb:")?;
    Some((Residency::from_rollup(&text)?, pss))
}

/// How much more memory the runner could touch, within the machine's and its control groups' limits.
pub fn available_bytes() -> Option<u64> {
    let machine = kib_field(&fs::read("/proc/meminfo").ok()?, b"MemAvailable:")?;
    let groups = control_group::limits_on(std::process::id());
    let rooms =
        groups.iter().filter_map(|group| Some(group.limit()?.saturating_sub(group.used()?)));
    Some(rooms.fold(machine, u64::min))
}
