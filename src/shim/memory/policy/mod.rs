//! The page manager's decisions, as plain values that know nothing of the process.
//!
//! The promise allows 64 MiB more than glibc would hold. Three things share that: huge pages not
//! yet proved dense, pages that threads own, and a reserve of free memory.

pub mod holes;
pub mod huge_pages;
pub mod purge;
pub mod threads;

pub const MIB: usize = 1 << 20;

/// The manager takes a step each time a total has moved by this much.
pub const STEP_BYTES: usize = MIB;
/// What the three may hold together. The rest of the 64 MiB is for mimalloc's records.
pub const SHARED_SLACK: usize = 56 * MIB;
/// The same in a heap so small that those records hardly count.
pub const SMALL_HEAP_SLACK: usize = 60 * MIB;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
