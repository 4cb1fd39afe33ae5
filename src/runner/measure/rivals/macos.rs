//! The allocators that `compare` knows by name. On macOS those are only the system's and ours.

use super::Rival;
use crate::runner::os::unsupported::refusal;

/// Linux's, so that each is refused by name.
pub const NAMES: &[&str] = &[
    "glibc-huge",
    "mimalloc",
    "jemalloc",
    "tcmalloc",
    "glibc-lean",
    "mimalloc-lean",
    "jemalloc-lean",
    "tcmalloc-lean",
];
/// Another name for `system`.
pub const SYSTEM_ALIAS: &str = "libmalloc";

/// The candidates for a comparison without `-a`, as `-a` would name them.
pub fn default_candidates() -> Vec<&'static str> {
    vec![
        "system",
        "mishim:macos-mode=interpose",
        "mishim:macos-mode=zone",
        "mishim:macos-mode=both",
    ]
}

pub fn find(name: &str) -> Result<Rival, String> {
    Err(refusal(&format!("the candidate {name}")))
}
