//! Giving memory back.
//!
//! mimalloc purges only during later calls, so a program that frees its heap and then waits would
//! keep it all. Purging at once would make a program that reuses the memory fault it in again. So
//! idle memory has a budget, which grows for a program that keeps coming back for more.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use super::{free_slices, mapping};
use crate::shim::loader::glibc;
use crate::shim::mimalloc::{self, Started, arenas, options};
use crate::shim::os::thread;

/// A thread looks at the arenas each time it has freed this much.
const CHECK_BYTES: usize = 8 << 20;
const LEAST_BUDGET: usize = 32 << 20;
const MOST_LEARNT_BUDGET: usize = 1 << 30;
/// How long what was learnt about reuse holds.
const MEMORY_SECONDS: i64 = 10;

static CHECKING: AtomicBool = AtomicBool::new(false);
/// The program's own `M_TRIM_THRESHOLD`.
static ASKED_BUDGET: AtomicUsize = AtomicUsize::new(0);
static LEARNT_BUDGET: AtomicUsize = AtomicUsize::new(0);
/// What the arenas held after the latest purge; zero once regrowth from there has been counted.
static HELD_AFTER_PURGE: AtomicUsize = AtomicUsize::new(0);
static REGROWTHS: AtomicUsize = AtomicUsize::new(0);
static LATEST_PURGE: AtomicI64 = AtomicI64::new(0);

/// Returns whether it is time for a [`check`].
#[inline(always)]
pub fn note_freed(bytes: usize) -> bool {
    let freed = &thread::state().freed_bytes;
    let total = freed.get() as usize + bytes;
    freed.set(if total < CHECK_BYTES { total as u32 } else { 0 });
    total >= CHECK_BYTES
}

pub fn check(mimalloc: Started) {
    if options::purging_is_users() || CHECKING.swap(true, Acquire) {
        return;
    }
    let statistics = arenas::statistics(mimalloc);
    if statistics.idle > LEAST_BUDGET / 4 || HELD_AFTER_PURGE.load(Relaxed) != 0 {
        let now = glibc::coarse_time().tv_sec;
        let learnt = learn(statistics.taken + statistics.idle, now);
        if statistics.idle
            > LEAST_BUDGET.max(statistics.taken / 4).max(learnt).max(ASKED_BUDGET.load(Relaxed))
        {
            free_slices::purge(mimalloc, mapping::release_unit());
            let after = arenas::statistics(mimalloc);
            HELD_AFTER_PURGE.store(after.taken + after.idle + 1, Relaxed);
            LATEST_PURGE.store(now, Relaxed);
        }
    }
    CHECKING.store(false, Release);
}

/// The budget earned by growing back after purges. Once may be a new phase; twice is a habit.
fn learn(held: usize, now: i64) -> usize {
    let after_purge = HELD_AFTER_PURGE.load(Relaxed);
    if now - LATEST_PURGE.load(Relaxed) > MEMORY_SECONDS {
        for state in [&LEARNT_BUDGET, &REGROWTHS, &HELD_AFTER_PURGE] {
            state.store(0, Relaxed);
        }
    } else if after_purge != 0 && held > after_purge + LEAST_BUDGET / 2 {
        HELD_AFTER_PURGE.store(0, Relaxed);
        if REGROWTHS.fetch_add(1, Relaxed) >= 1 {
            let doubled = 2 * LEARNT_BUDGET.load(Relaxed).max(LEAST_BUDGET).max(held - after_purge);
            LEARNT_BUDGET.store(doubled.min(MOST_LEARNT_BUDGET), Relaxed);
        }
    }
    LEARNT_BUDGET.load(Relaxed)
}

/// Follows `mallopt(M_TRIM_THRESHOLD)`, with which a negative value means "never".
pub fn keep_at_least(bytes: libc::c_int) {
    ASKED_BUDGET.store(bytes as usize, Relaxed);
    if bytes < 0 {
        options::PURGE_DELAY.prefer(-1);
    }
}

/// Gives back all that can be, and returns whether there was any.
pub fn trim() -> bool {
    let Some(mimalloc) = mimalloc::started() else { return false };
    mimalloc.collect_thread();
    free_slices::purge(mimalloc, 0)
}

pub fn after_fork_in_child() {
    CHECKING.store(false, Release);
}
