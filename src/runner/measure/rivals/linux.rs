//! The allocators that `compare` knows by name, each at its best setting for huge pages, and at
//! the usual ones for saving memory.

use super::Rival;
use crate::runner::inspect::allocators::{self, KNOWN};
use crate::runner::measure::proof;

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
pub const SYSTEM_ALIAS: &str = "glibc";

/// The padding makes the heap grow in steps that huge pages can fill. Setting it also stops glibc
/// from raising its two thresholds above 128 KiB, so they are set to the most that it would reach.
const HUGE_TUNABLES: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864";

/// The candidates for a comparison without `-a`, as `-a` would name them.
pub fn default_candidates() -> Vec<&'static str> {
    let huge = proof::tunables_obstacle(HUGE_TUNABLES).is_none().then_some("glibc-huge");
    let installed = allocators::installed().into_iter().map(|installed| installed.name);
    ["system"].into_iter().chain(huge).chain(["mishim", "mishim:boost"]).chain(installed).collect()
}

/// One of [`NAMES`], or why it cannot be had.
pub fn find(name: &str) -> Result<Rival, String> {
    let variables: &[_] = match name {
        "glibc-huge" => &[("GLIBC_TUNABLES", HUGE_TUNABLES)],
        // Every version of mimalloc reads this, its oldest name for the option.
        "mimalloc" => &[("MIMALLOC_LARGE_OS_PAGES", "1")],
        // `thp` leaves out the metadata, for which jemalloc's TUNING.md suggests this.
        "jemalloc" => &[("MALLOC_CONF", "thp:always,metadata_thp:auto")],
        "glibc-lean" => &[("MALLOC_ARENA_MAX", "2")],
        // Before 2.1 the delay had the second name. Version 3 takes huge pages unasked.
        "mimalloc-lean" => &[
            ("MIMALLOC_PURGE_DELAY", "0"),
            ("MIMALLOC_DECOMMIT_DELAY", "0"),
            ("MIMALLOC_ALLOW_THP", "0"),
        ],
        "jemalloc-lean" => &[(
            "MALLOC_CONF",
            "background_thread:true,narenas:2,dirty_decay_ms:1000,muzzy_decay_ms:0",
        )],
        "tcmalloc-lean" => &[("TCMALLOC_RELEASE_RATE", "10")],
        // gperftools' tcmalloc has no setting for transparent huge pages.
        _ => &[],
    };
    let name = name.trim_end_matches("-lean");
    let Some(known) = KNOWN.iter().find(|known| known.name == name) else {
        return Ok(Rival { library: None, variables });
    };
    match allocators::installed().into_iter().find(|installed| installed.name == name) {
        Some(installed) => Ok(Rival { library: Some(installed.path), variables }),
        None => Err(format!(
            "{name} is not installed; install it (Debian's package is {}) or give its library's path",
            known.package
        )),
    }
}
