//! The process's ledgers: one for each region of the window, behind a lock of its own, so that
//! threads do not queue for one. Each reports to the accounts when it has moved far enough.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::accounts::{self, ACCOUNTS, WISHES};
use super::deferred::Deferred;
use super::kernel::Linux;
use super::ledger::budget::{Budget, Room};
use super::ledger::spans::{Freed, NotLive, Spans};
use super::ledger::{Effort, Ledger, MIB, Totals};
use super::lock::{Lock, Wait};
use super::window::{self, SLICES};
use crate::shim::os::thread;
use crate::shim::session::record;

const REPORT_BYTES: usize = 512 << 10;

pub struct Pool {
    /// The slices' pool uses only the ledger.
    pub spans: Spans,
    /// What the accounts know.
    reported: Totals,
    reported_returnable: usize,
    reported_cached: usize,
}

#[repr(align(128))]
struct Slot {
    pool: Lock<Pool>,
    deferred: Deferred,
    /// How many threads are in [`tend`].
    tenders: AtomicU32,
}

#[unsafe(link_section = ".bss.tables")]
static SLOTS: [Slot; SLICES + 1] = [const {
    let pool = Pool {
        spans: Spans::NOWHERE,
        reported: Totals::ZERO,
        reported_returnable: 0,
        reported_cached: 0,
    };
    Slot { pool: Lock::new(pool), deferred: Deferred::new(), tenders: AtomicU32::new(0) }
}; _];
/// A bit for each pool that has been used.
static IN_USE: AtomicU64 = AtomicU64::new(0);

pub fn in_use() -> impl Iterator<Item = usize> {
    regions(IN_USE.load(SeqCst))
}

/// The arenas, other than `borrower`, that have idle memory to lend.
#[inline(always)]
pub fn lenders(borrower: usize) -> impl Iterator<Item = usize> {
    regions(ACCOUNTS.lenders.load(Relaxed) & !(1 << borrower))
}

fn regions(all: u64) -> impl Iterator<Item = usize> {
    let left = core::iter::successors(Some(all), |left| Some(left & left.wrapping_sub(1)));
    left.take_while(|&left| left != 0).map(|left| left.trailing_zeros() as usize)
}

/// Runs `work` with a pool, unless that cannot be had.
#[inline(always)]
pub fn with<T>(
    region: usize,
    wait: Wait,
    work: impl FnOnce(&mut Pool, &mut Linux) -> T,
) -> Option<T> {
    let slot = SLOTS.get(region)?;
    slot.pool.with(
        wait,
        #[inline(always)]
        |pool| {
            // SAFETY: it goes to this region's ledger.
            let kernel = &mut unsafe { Linux::of_region(region) };
            if !pool.spans.ledger.is_placed() || !slot.deferred.is_empty() {
                pool.prepare(region, &slot.deferred, kernel);
            }
            work(pool, kernel)
        },
    )
}

pub fn is_busy(region: usize) -> bool {
    SLOTS.get(region).is_some_and(|slot| slot.pool.is_held())
}

/// Whether it may be held only for upkeep, which says nothing of the demand for it.
pub fn is_tended(region: usize) -> bool {
    SLOTS.get(region).is_some_and(|slot| slot.tenders.load(Relaxed) > 0)
}

/// Like [`with`], for upkeep. The accounts are exact afterwards.
pub fn tend<T>(
    region: usize,
    wait: Wait,
    work: impl FnOnce(&mut Spans, &mut Linux) -> T,
) -> Option<T> {
    let tenders = &SLOTS.get(region)?.tenders;
    tenders.fetch_add(1, SeqCst);
    let result = with(region, wait, |pool, kernel| {
        let result = work(&mut pool.spans, kernel);
        pool.report(region);
        result
    });
    tenders.fetch_sub(1, SeqCst);
    result
}

/// Has a block or slice freed by the next thread that gets its pool.
///
/// # Safety
/// It is live, in that region, and not used again.
pub unsafe fn defer(region: usize, block: *mut u8) {
    // SAFETY: passed on to the caller.
    SLOTS.get(region).inspect(|slot| unsafe { slot.deferred.push(block) });
}

impl Pool {
    #[cold]
    #[inline(never)]
    fn prepare(&mut self, region: usize, deferred: &Deferred, kernel: &mut Linux) {
        if !self.spans.ledger.is_placed() {
            IN_USE.fetch_or(1 << region, SeqCst);
            self.spans.place(window::addresses(region));
        }
        for block in deferred.take() {
            match region {
                SLICES => self.spans.ledger.give_slice(block.addr()),
                _ => _ = self.free_span(region, block, kernel),
            }
        }
    }

    /// See [`Spans::release`].
    #[inline(always)]
    pub fn free_span(
        &mut self,
        region: usize,
        block: *mut u8,
        kernel: &mut Linux,
    ) -> Result<usize, NotLive> {
        let uncached = self.spans.free(block.addr(), WISHES.thresholds())?;
        Ok(uncached.map_or(0, |freed| self.release_span(region, freed, kernel)))
    }

    #[inline(never)]
    fn release_span(&mut self, region: usize, freed: Freed, kernel: &mut Linux) -> usize {
        let reported = self.reported_cached;
        let most_surplus = || {
            let mut budget = accounts::budget();
            budget.totals.risk = budget.totals.risk.saturating_sub(reported);
            if WISHES.is_frugal.load(Relaxed) { 0 } else { budget.most_cached() }
        };
        let unmapped = self.spans.release(freed, most_surplus, WISHES.thresholds(), kernel);
        self.report_if_moved(region);
        unmapped
    }

    #[inline(always)]
    pub fn room(&self, may_stake: bool) -> Room {
        let mut budget: Budget = accounts::budget();
        let stake = if may_stake && accounts::may_stake() { budget.stake() } else { 0 };
        budget.totals.risk = budget.totals.risk.saturating_sub(self.reported.risk);
        let harmless = budget.most_surplus() + WISHES.least_kept.get();
        Room {
            most_risk: budget.allowance(),
            credit: budget.credit(),
            stake,
            may_discard: WISHES.allow_haste(),
            is_tight: ACCOUNTS.returnable.get() > self.reported_returnable + harmless,
        }
    }

    /// Call this at the end of any work for the program.
    #[inline(always)]
    pub fn report_if_moved(&mut self, region: usize) {
        let (ledger, before) = (&self.spans.ledger, self.reported);
        let now = ledger.totals();
        let moved = now.used.abs_diff(before.used).max(now.risk.abs_diff(before.risk));
        let moved = moved.max(self.spans.cached_surplus().abs_diff(self.reported_cached));
        if moved.max(now.spare.abs_diff(before.spare)).max(ledger.news().fresh) >= REPORT_BYTES {
            self.report(region);
            thread::state().memory.has_news.set(true);
        }
    }

    #[inline(never)]
    fn report(&mut self, region: usize) {
        let cached = self.spans.cached_surplus();
        ACCOUNTS
            .risk
            .add(cached.wrapping_sub(core::mem::replace(&mut self.reported_cached, cached)));
        let ledger = &mut self.spans.ledger;
        let (totals, news) = (ledger.totals(), ledger.take_news());
        ACCOUNTS.add(totals.minus(core::mem::replace(&mut self.reported, totals)));
        if region == SLICES {
            ACCOUNTS.in_slices.set(totals.used);
            ACCOUNTS.kept_in_slices.set(totals.kept);
        }
        // A sparse arena's spare memory is mostly absent, and not worth a thread.
        let is_dense = region == SLICES || ledger.density().is_dense();
        let returnable =
            cached + ledger.loose().min(totals.kept + if is_dense { totals.spare } else { 0 });
        ACCOUNTS.returnable.add(
            returnable.wrapping_sub(core::mem::replace(&mut self.reported_returnable, returnable)),
        );
        // A steady heap has fewer gaps than this, and needs them itself.
        let lends = region != SLICES && is_dense && totals.idle > MIB + totals.used / 4;
        if lends != (ACCOUNTS.lenders.load(Relaxed) >> region & 1 != 0) {
            ACCOUNTS.lenders.fetch_xor(1 << region, Relaxed);
        }
        if news.returned > 0 {
            record::returned(news.returned);
        }
        if news.fresh > 0 {
            ACCOUNTS.fresh.add(news.fresh);
            let local = &thread::state().memory;
            local.fresh.set(local.fresh.get() + news.fresh);
            local.growing_pool.set(region as u8);
        }
    }
}

/// Asks each pool in turn, until they have returned `wanted` bytes. Says how many they did.
fn release(
    wanted: usize,
    wait: Wait,
    mut release: impl FnMut(usize, &mut Ledger, usize, &mut Linux) -> usize,
) -> usize {
    // The slices go first, since one arena seldom grows without the others.
    let arenas = in_use().filter(|&region| region != SLICES);
    in_use().filter(|&region| region == SLICES).chain(arenas).fold(0, |released, region| {
        let release = |spans: &mut Spans, kernel: &mut Linux| {
            release(region, &mut spans.ledger, wanted - released, kernel)
        };
        released + (released < wanted).then(|| tend(region, wait, release)).flatten().unwrap_or(0)
    })
}

/// Spare ranges with nothing in them are by far the cheapest to lose.
pub fn release_empty_ranges(wanted: usize, wait: Wait, effort: &mut Effort) -> usize {
    release(wanted, wait, |_, ledger, wanted, kernel| {
        ledger.release_empty_spare(wanted, effort, kernel)
    })
}

/// A pool that `is_growing` keeps what is left of the huge page that it is filling.
pub fn release_other_spare(
    wanted: usize,
    is_growing: impl Fn(usize) -> bool,
    wait: Wait,
    effort: &mut Effort,
) -> usize {
    release(wanted, wait, |region, ledger, wanted, kernel| {
        ledger.release_other_spare(wanted, is_growing(region), effort, kernel)
    })
}

pub fn release_spare(wanted: usize, growing: Option<usize>, wait: Wait) -> usize {
    let effort = &mut Effort(usize::MAX);
    let released = release_empty_ranges(wanted, wait, effort);
    let is_growing = |region| growing == Some(region);
    released + release_other_spare(wanted.saturating_sub(released), is_growing, wait, effort)
}

/// Free memory that glibc would keep, in every pool but `growing`.
pub fn release_kept(wanted: usize, growing: Option<usize>, effort: &mut Effort) -> usize {
    release(wanted, Wait::Never, |region, ledger, wanted, kernel| {
        if growing == Some(region) { 0 } else { ledger.release_kept(wanted, effort, kernel) }
    })
}

/// Takes free pages out of use for good and unmaps them, for a process whose limits count all that
/// is mapped.
pub fn unmap_free_pages() {
    for region in in_use() {
        tend(region, Wait::Briefly, |spans, kernel| {
            spans.unmap_free_pages(WISHES.thresholds(), kernel)
        });
    }
}

/// Under a seccomp filter, advice that stopped being right could not be changed.
pub fn before_filter() {
    for region in in_use() {
        tend(region, Wait::Briefly, |spans, kernel| spans.ledger.withdraw_advice(kernel));
    }
}

/// Bytes held, bytes in live spans, and free bytes that `malloc_trim` could return.
pub fn usage() -> [usize; 3] {
    in_use().fold([0; 3], |[held, live, idle], region| {
        let read = |spans: &mut Spans, _: &mut Linux| (spans.ledger.totals(), spans.live_bytes());
        let (totals, own) = tend(region, Wait::Briefly, read).unwrap_or_default();
        [held + totals.used + totals.idle, live + own, idle + totals.idle]
    })
}

/// Call this while allocations are held off. One that is under way can still bring a new pool into
/// use, which the child then finds stalled and does without.
pub fn lock_for_fork() {
    let locked = &thread::state().memory.locked_pools;
    locked.set(IN_USE.load(SeqCst));
    regions(locked.get()).filter_map(|it| SLOTS.get(it)).for_each(|slot| slot.pool.lock_for_fork());
}

/// # Safety
/// This thread called [`lock_for_fork`].
pub unsafe fn unlock_after_fork() {
    let locked = regions(thread::state().memory.locked_pools.take());
    // SAFETY: passed on to the caller.
    locked.filter_map(|it| SLOTS.get(it)).for_each(|slot| unsafe { slot.pool.unlock() });
}

/// The child must not wait for a pool that a lost thread holds or tends.
pub fn after_fork_in_child() {
    let tended = in_use().filter(|&it| is_tended(it)).filter_map(|it| SLOTS.get(it));
    tended.for_each(|slot| slot.tenders.store(0, Relaxed));
    let is_held =
        |&it: &usize| SLOTS.get(it).is_some_and(|it| it.pool.with(Wait::Never, |_| ()).is_none());
    in_use().filter(is_held).for_each(|region| _ = IN_USE.fetch_and(!(1 << region), SeqCst));
}
