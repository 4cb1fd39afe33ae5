//! What the zone relies on in mimalloc 3.7.3's structures. The build script asserts each.

/// In the first word of a page's record: some block there was moved up to align it.
pub const HAS_ALIGNED_BLOCKS: usize = 2;

// The size and version of `mi_stats_t`, and the offsets of its figures.
pub const BYTES: usize = 4496;
pub const VERSION: usize = 7;
pub const RESERVED: usize = 56;
pub const MOST_COMMITTED: usize = 72;
pub const PURGED: usize = 96;
pub const IN_USE: usize = 192;
pub const MALLOCS: usize = 200;
pub const FREES: usize = 208;

#[allow(dead_code, reason = "read by the build script")]
pub const FACTS: &[(&str, usize)] = &[
    ("offsetof(mi_page_t, xthread_id)", 0),
    ("MI_PAGE_HAS_INTERIOR_POINTERS", HAS_ALIGNED_BLOCKS),
    ("sizeof(mi_stats_t)", BYTES),
    ("MI_STAT_VERSION", VERSION),
    ("offsetof(mi_stats_t, size)", 0),
    ("offsetof(mi_stats_t, version)", 8),
    ("offsetof(mi_stats_t, reserved.current)", RESERVED),
    ("offsetof(mi_stats_t, committed.peak)", MOST_COMMITTED),
    ("offsetof(mi_stats_t, purged)", PURGED),
    ("offsetof(mi_stats_t, allocated.current)", IN_USE),
    ("offsetof(mi_stats_t, malloc_count)", MALLOCS),
    ("offsetof(mi_stats_t, free_count)", FREES),
];
