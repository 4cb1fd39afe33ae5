//! The memory of a running process, as the kernel sees it.

use crate::protocol::residency::Residency;
use crate::runner::os::process_tree::usage_of;

/// The unit of `ru_maxrss`.
pub const MAXRSS_BYTES: u64 = 1;

/// `None` once the process has ended. macOS tells others only what is resident now, so the caller's
/// largest reading stands for the peak.
pub fn peak_resident_bytes(pid: u32) -> Option<u64> {
    usage_of(pid).map(|usage| usage.ri_resident_size)
}

/// This serves only to show huge pages, and there are none.
pub fn residency(_pid: u32) -> Option<Residency> {
    None
}

/// Not known here.
pub fn available_bytes() -> Option<u64> {
    None
}
