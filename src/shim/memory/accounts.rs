//! The sums over all ledgers, and what the user and the program have asked for. Threads read them
//! without a lock, so each is an estimate.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::ledger::Totals;
use super::ledger::budget::Budget;
use super::ledger::spans::Thresholds;
use crate::shim::loader::glibc;

pub struct Total(AtomicUsize);

impl Total {
    /// Changes may arrive out of order, so it can be negative for a moment.
    #[inline(always)]
    pub fn get(&self) -> usize {
        (self.0.load(Relaxed) as isize).max(0) as usize
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// `bytes` may be a difference, which wraps around.
    #[inline(always)]
    pub fn add(&self, bytes: usize) {
        if bytes != 0 {
            self.0.fetch_add(bytes, Relaxed);
        }
    }

    pub fn subtract(&self, bytes: usize) {
        self.add(bytes.wrapping_neg());
    }

    pub fn raise_to(&self, bytes: usize) {
        if bytes > self.get() {
            self.0.fetch_max(bytes, Relaxed);
        }
    }
}

#[repr(C, align(64))]
pub struct Accounts {
    // See `Totals`. Memory outside the ledgers may count as backed, or as risk.
    pub used: Total,
    pub idle: Total,
    pub backed: Total,
    pub kept: Total,
    pub risk: Total,
    pub spare: Total,
    /// Will go back if it stays unused, and is known to be resident.
    pub returnable: Total,
    /// All that has ever been taken from untouched memory.
    pub fresh: Total,
    /// See `Budget`. The sweep measures both.
    pub between_blocks: Total,
    pub in_holes: Total,
    /// The count of threads that have called mimalloc, and not ended.
    pub threads: Total,
    /// In pages that threads own.
    pub held: Total,
    /// Since the latest round began: freed in other threads' pages, and refilled in holes.
    pub freed_remotely: Total,
    pub refilled: Total,
    pub unbegun: Total,
    pub unswept: Total,
    pub in_slices: Total,
    pub kept_in_slices: Total,
    /// A bit for each arena that has idle memory to lend.
    pub lenders: AtomicU64,
}

// SAFETY: zeros are valid atomics.
pub static ACCOUNTS: Accounts = unsafe { core::mem::zeroed() };

impl Accounts {
    pub fn add(&self, difference: Totals) {
        self.used.add(difference.used);
        self.idle.add(difference.idle);
        self.backed.add(difference.backed);
        self.kept.add(difference.kept);
        self.risk.add(difference.risk);
        self.spare.add(difference.spare);
    }
}

/// Up to 16 threads can each have a page of every size within the promise's slack.
#[inline(always)]
pub fn is_crowded() -> bool {
    ACCOUNTS.threads.get() > 16
}

/// Whether huge pages may be given before it is known that they will be filled.
#[inline(always)]
pub fn may_stake() -> bool {
    !WISHES.is_frugal.load(Relaxed) && !is_crowded()
}

#[inline(always)]
pub fn budget() -> Budget {
    let Accounts { used, idle, backed, kept, risk, spare, between_blocks, in_holes, .. } =
        &ACCOUNTS;
    let [used, idle, backed, kept, risk, spare] =
        [used, idle, backed, kept, risk, spare].map(Total::get);
    Budget {
        totals: Totals { used, idle, backed, kept, risk, spare },
        between_blocks: between_blocks.get(),
        in_holes: in_holes.get(),
        in_slices: ACCOUNTS.in_slices.get(),
        unbegun: ACCOUNTS.unbegun.get(),
        unswept: ACCOUNTS.unswept.get(),
        kept_in_slices: ACCOUNTS.kept_in_slices.get(),
        threads: ACCOUNTS.threads.get(),
    }
}

/// It seldom changes, and so has a cache line to itself.
#[repr(align(64))]
pub struct Wishes {
    /// Free bytes that stay, whatever happens.
    pub least_kept: Total,
    /// The user's own delay before memory goes back, plus one millisecond.
    pub delay: Total,
    /// The largest block that glibc would have unmapped, and the program's `M_MMAP_THRESHOLD`.
    pub largest_mapped: Total,
    pub mapping_threshold: Total,
    /// This is one of what may be hundreds of forked workers.
    pub is_frugal: AtomicBool,
    /// Even if glibc says that there is one thread, the background thread may run too.
    pub may_have_bare_thread: AtomicBool,
    /// The heap was growing, and not just being reused, before the shim took over.
    pub was_growing: AtomicBool,
}

// SAFETY: zeros are valid atomics.
pub static WISHES: Wishes = unsafe { core::mem::zeroed() };

pub const EVERYTHING: usize = usize::MAX / 4;

impl Wishes {
    /// Whether memory may go back before it has lain unused.
    #[inline(always)]
    pub fn allow_haste(&self) -> bool {
        self.delay.get() <= 1 && self.least_kept.get() < EVERYTHING
    }

    #[inline(always)]
    pub fn thresholds(&self) -> Thresholds {
        let usual = Thresholds::after_freeing_mapped(self.largest_mapped.get());
        let mapping = Some(self.mapping_threshold.get()).filter(|&it| it != 0);
        // Each thread and each worker would take the leeway, and often a huge page with it.
        let is_single =
            glibc::single_threaded_flag().load(Relaxed) != 0 && !self.is_frugal.load(Relaxed);
        Thresholds {
            mapping: mapping.unwrap_or(usual.mapping),
            trim: usual.trim.max(self.least_kept.get()),
            leeway: if is_single { usual.leeway } else { 0 },
        }
    }
}
