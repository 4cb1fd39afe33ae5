//! The page manager's running totals, and whether they call for it to act. Threads change them
//! without a lock, so each is an estimate.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicIsize};

use super::policy::STEP_BYTES;
use super::policy::huge_pages::Budget;

/// Bytes, with a cache line to themselves.
#[repr(align(64))]
pub struct Total(AtomicIsize);

impl Total {
    const fn new(bytes: usize) -> Self {
        Self(AtomicIsize::new(bytes as isize))
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed).max(0) as usize
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes as isize, Relaxed);
    }

    pub fn take(&self) -> usize {
        self.0.swap(0, Relaxed).max(0) as usize
    }

    /// Returns the new total.
    pub fn change(&self, bytes: isize) -> usize {
        self.0.fetch_add(bytes, Relaxed).wrapping_add(bytes).max(0) as usize
    }

    /// Stops at zero, where [`Self::change`] would go into debt.
    pub fn reduce(&self, bytes: usize) {
        let less = |total: isize| (total > 0).then(|| (total - bytes as isize).max(0));
        let _ = self.0.fetch_update(Relaxed, Relaxed, less);
    }

    /// Adds, and calls for the manager once the total passes `limit`.
    pub fn raise(&self, bytes: usize, limit: usize) {
        if self.change(bytes as isize) > limit && !is_due() {
            DUE.store(true, Relaxed);
        }
    }
}

/// In mimalloc's pages.
pub static IN_PAGES: Total = Total::new(0);
/// In pages that threads own.
pub static THREAD_HELD: Total = Total::new(0);
/// In free slices that are still resident.
pub static IDLE: Total = Total::new(0);
/// What [`IDLE`] may reach before the manager looks again.
pub static IDLE_LIMIT: Total = Total::new(STEP_BYTES);
/// Advised for huge pages, and not known to have been touched.
pub static UNPROVEN: Total = Total::new(0);
/// Advised for huge pages, and found touched.
pub static PROVEN: Total = Total::new(0);
/// Touched in the system allocator's heap when mimalloc started.
pub static BEFORE_START: Total = Total::new(0);

// Since the manager's latest step:

/// Freed in shared pages, less what was allocated there.
pub static NET_FREED: Total = Total::new(0);
/// Taken from memory that was not resident.
pub static GROWN: Total = Total::new(0);
/// Added to [`THREAD_HELD`].
pub static THREAD_GROWN: Total = Total::new(0);

pub fn budget() -> Budget {
    Budget {
        proven: PROVEN.get(),
        unproven: UNPROVEN.get(),
        thread_held: THREAD_HELD.get(),
        in_pages: IN_PAGES.get(),
        idle: IDLE.get(),
        before_start: BEFORE_START.get(),
    }
}

static DUE: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_due() -> bool {
    DUE.load(Relaxed)
}

pub fn set_due(due: bool) {
    DUE.store(due, Relaxed);
}
