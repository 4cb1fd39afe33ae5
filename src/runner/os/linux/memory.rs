//! The memory of a running process, as the kernel sees it.

use std::fs;

use crate::protocol::residency::{Residency, kib_field};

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
