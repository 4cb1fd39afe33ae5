//! When memory goes back, and on whose time.
//!
//! Free memory waits until it has lain unused for a period, and then the background thread returns
//! it. Two things cannot wait. Growth must not pass the promise while other memory lies idle. And
//! with no thread, the program may never call again: so spare memory beyond a reserve goes at once,
//! and later calls do the rest in small steps.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, ACCOUNTS, EVERYTHING, Total, WISHES};
use super::ledger::budget::{Excess, Promise, Reserve};
use super::ledger::{Effort, MIB};
use super::lock::{Lock, Wait};
use super::notes::SliceRange;
use super::round::{Round, WORTHWHILE_BYTES};
use super::window::{self, SLICES};
use super::{background, commons, kept_block, mapped_blocks, observer, pools, sweep, threads};
use crate::shim::loader::{glibc, hooks};
use crate::shim::os::{membarrier, sandbox, set_flag, sys, thread};
use crate::shim::session::{self, record};

const PERIOD_MILLISECONDS: usize = 500;
/// What one call does at most, and how soon another may do more.
const STEP_MICROSECONDS: usize = 600;
const MILLISECONDS_BETWEEN_STEPS: usize = 4;
/// With this much spare, the thread looks this often whether the process is growing by other roads.
const WATCHED_SPARE_BYTES: usize = 16 * MIB;
const WATCH_MILLISECONDS: usize = 10;
/// A busy thread catches up only once in this many calls.
const MOST_CALLS_BETWEEN_POLLS: u8 = 32;
/// Of all that a thread frees in pages that it does not own, this stretch is not cached. One that
/// has inherited its blocks then adopts their pages, and a brief one never pays for that.
const ADOPTING_BYTES: Range<usize> = MIB..2 * MIB;

#[repr(C, align(64))]
struct Schedule {
    /// There is work for later, and no thread to do it.
    is_left_to_calls: AtomicBool,
    /// So much is idle that even the few empty pages which mimalloc keeps may pin a lot.
    is_falling: AtomicBool,
    /// The latest round has left something for the next.
    is_unfinished: AtomicBool,
    is_watching: AtomicBool,
    /// A thread has ended since the latest clearing up.
    has_thread_ended: AtomicBool,
    has_forked: AtomicBool,
    has_exited: AtomicBool,
    next_round_at: Total,
    next_step_at: Total,
    /// The most that the process has been promised.
    likely_peak: Total,
    cautious_peak: Total,
    peak_for_gaps: Total,
    /// At the thread's latest look: the process's peak, its faults, and our own growth.
    seen: [Total; 3],
    reserve: Lock<Reserve>,
}

// SAFETY: zeros are valid atomics, a free lock and a new reserve.
static SCHEDULE: Schedule = unsafe { core::mem::zeroed() };
// SAFETY: this is the only one, and no function here is called from inside mimalloc.
static ROUND: Lock<Round> = Lock::new(unsafe { Round::new() });

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Allocation,
    Free,
}

/// Whether [`catch_up`] is due. Ask this after any call that missed the fast path.
#[inline(always)]
pub fn is_due() -> bool {
    let local = &thread::state().memory;
    local.has_news.get()
        || SCHEDULE.is_left_to_calls.load(Relaxed) && {
            let calls = local.calls_to_poll.get();
            local.calls_to_poll.set(calls.saturating_sub(1));
            // A program that has slept may do so again after very few calls.
            calls == 0 || has_paused(glibc::coarse_milliseconds())
        }
}

pub fn has_news() -> bool {
    thread::state().memory.has_news.get()
}

/// Counts a small block that was freed past the fast path, and returns whether that is news.
#[inline(always)]
pub fn note_freed(bytes: usize) -> bool {
    let local = &thread::state().memory;
    local.freed.set(local.freed.get() + bytes);
    let is_news = local.freed.get() >= MIB;
    if is_news {
        ACCOUNTS.freed_remotely.add(local.freed.take());
        local.has_news.set(true);
    }
    is_news
}

#[inline(always)]
pub fn is_falling() -> bool {
    SCHEDULE.is_falling.load(Relaxed)
}

/// Whether a block that waited in a batch or a cache might pin a range. Busy threads that merely hold
/// many pages must keep their speed.
#[inline(always)]
pub fn forbids_delayed_frees() -> bool {
    is_falling() && ACCOUNTS.kept_in_slices.get() > 4 * WORTHWHILE_BYTES
}

/// Whether the calling thread may keep blocks that it frees. A lone thread sees its own heap fall, but
/// among several the background thread must watch over sleepers' caches.
#[inline(always)]
pub fn allows_cache() -> bool {
    let is_adopting = || ADOPTING_BYTES.contains(&thread::state().memory.freed_unowned.get());
    let is_watched = || background::is_allowed() && !SCHEDULE.is_left_to_calls.load(Relaxed);
    let is_allowed = match ACCOUNTS.threads.get() {
        1 => !forbids_delayed_frees(),
        _ => is_watched() && (accounts::is_crowded() || !is_adopting()),
    };
    is_allowed
        && window::refusal().is_none()
        && !sandbox::is_filtered()
        && hooks::on_madvise().is_none()
}

/// Call this outside mimalloc.
#[inline(never)]
pub fn catch_up(kind: CallKind) {
    let local = &thread::state().memory;
    let has_news = local.has_news.take();
    if SCHEDULE.has_exited.load(Relaxed) {
        return;
    }
    let now = glibc::coarse_milliseconds();
    let is_quiet = note_pace(now, has_news && kind == CallKind::Free);
    let growing = (local.fresh.get() > 0).then(|| usize::from(local.growing_pool.get()));
    if let Some(pool) = growing {
        make_room(local.fresh.take(), pool, now);
    }
    let has_thread =
        (is_worth_a_thread() || background::is_running()) && background::ensure(take_turn, now);
    if has_thread
        && ACCOUNTS.spare.get() > WATCHED_SPARE_BYTES
        && !SCHEDULE.is_watching.swap(true, Relaxed)
    {
        background::wake();
    }
    if !has_thread && has_news {
        clear_after_ended_threads();
        release_at_once(growing, now);
    }
    let is_left_to_calls = !has_thread && is_pending();
    let was_left_to_calls = SCHEDULE.is_left_to_calls.load(Relaxed);
    set_flag(&SCHEDULE.is_left_to_calls, is_left_to_calls);
    set_flag(
        &SCHEDULE.is_falling,
        is_left_to_calls && ACCOUNTS.idle.get() + ACCOUNTS.held.get() > 32 * MIB,
    );
    // The fast path never comes here, and a quiet program may take no other.
    threads::set_watched(is_left_to_calls && is_quiet);
    if is_left_to_calls && now >= SCHEDULE.next_step_at.get() {
        let pause = take_step(now, was_left_to_calls);
        SCHEDULE.next_step_at.set(now + pause.max(MILLISECONDS_BETWEEN_STEPS));
    }
    publish_free_bytes();
}

#[inline(always)]
fn has_paused(now: usize) -> bool {
    let polled_at = thread::state().memory.polled_at.get();
    (now as u32).wrapping_sub(polled_at) as usize > MILLISECONDS_BETWEEN_STEPS
}

/// Decides when the calling thread catches up again, and returns whether its calls are few.
/// After much has been freed they may be about to become so.
fn note_pace(now: usize, has_freed_much: bool) -> bool {
    let local = &thread::state().memory;
    let calls = match has_freed_much || has_paused(now) {
        true => 0,
        false => (2 * local.calls_between_polls.get()).clamp(1, MOST_CALLS_BETWEEN_POLLS),
    };
    local.polled_at.set(now as u32);
    local.calls_between_polls.set(calls);
    local.calls_to_poll.set(calls);
    calls < MOST_CALLS_BETWEEN_POLLS
}

/// Whether there may be enough to return later. Threads free most blocks without a word, so any
/// pages that they own might hold some.
fn is_worth_a_thread() -> bool {
    let sources = [&ACCOUNTS.returnable, &ACCOUNTS.held, &ACCOUNTS.freed_remotely];
    let least = WORTHWHILE_BYTES + WISHES.least_kept.get();
    sources.iter().any(|bytes| bytes.get() > least)
        || SCHEDULE.is_unfinished.load(Relaxed)
        || kept_block::resident() > least
}

/// A sparse arena's spare memory is not worth a thread, but it does age.
fn is_pending() -> bool {
    is_worth_a_thread() || ACCOUNTS.spare.get() > 2 * WORTHWHILE_BYTES + WISHES.least_kept.get()
}

fn period() -> usize {
    PERIOD_MILLISECONDS.max(WISHES.delay.get())
}

/// Returns as much idle memory as `fresh` bytes of growth would otherwise add beyond the promise.
fn make_room(fresh: usize, growing: usize, now: usize) {
    SCHEDULE.reserve.with(Wait::Never, |reserve| reserve.note_fresh(fresh, now));
    sweep::measure_for_growth(fresh);
    let Promise { likely, cautious, for_gaps } = accounts::budget().promised();
    SCHEDULE.likely_peak.raise_to(likely);
    SCHEDULE.cautious_peak.raise_to(cautious);
    SCHEDULE.peak_for_gaps.raise_to(for_gaps);
    if kept_block::resident() > 0 && accounts::budget().exceeds_slack_in_loop() {
        kept_block::discard();
    }
    if excess().any == 0 || !WISHES.allow_haste() {
        return;
    }
    // Blocks with mappings of their own are measured only now and then.
    mapped_blocks::review();
    // The program is about to spend far longer than this on the faults.
    let effort = &mut Effort(STEP_MICROSECONDS.max(Effort::of_small_pages(fresh)));
    let (start, most) = (excess().any, 2 * fresh + MIB);
    let share = |bytes: usize| bytes.min(most.saturating_sub(start.saturating_sub(excess().any)));
    pools::release_empty_ranges(share(excess().in_ranges), Wait::Never, effort);
    let is_urgent = excess().in_holes > WORTHWHILE_BYTES;
    let wait = if is_urgent { Wait::Briefly } else { Wait::Never };
    if threads_hold_too_much() && (growing == SLICES || excess().in_holes > 0) {
        ROUND.with(wait, |round| round.reclaim(effort));
    }
    // Other threads may be filling huge pages too, so what is left of those goes last.
    pools::release_other_spare(share(excess().in_gaps), |_| true, Wait::Never, effort);
    pools::release_kept(share(excess().in_gaps), Some(growing), effort);
    pools::release_other_spare(share(excess().in_holes), |it| it == growing, Wait::Never, effort);
    if share(excess().in_holes) > 0 {
        ROUND.with(wait, |round| round.make_holes_for_growth(share(excess().in_holes), effort));
    }
}

/// Taking pages from threads that hold few would slow them for nothing.
pub fn threads_hold_too_much() -> bool {
    ACCOUNTS.held.get() > 32 * MIB && excess().in_threads > 0 && WISHES.allow_haste()
}

fn excess() -> Excess {
    accounts::budget().excess(peak())
}

/// What may be taken ahead of need. Growth would spend its remedies on returning any more, and so
/// leave the memory that really is idle.
pub fn room_below_peak() -> usize {
    accounts::budget().room_below_peak(peak())
}

fn peak() -> Promise {
    Promise {
        likely: SCHEDULE.likely_peak.get() + WISHES.least_kept.get(),
        cautious: SCHEDULE.cautious_peak.get() + WISHES.least_kept.get(),
        for_gaps: SCHEDULE.peak_for_gaps.get() + WISHES.least_kept.get(),
    }
}

/// The background thread has no need of this, since it can wait and then split pinned ranges.
fn clear_after_ended_threads() {
    if SCHEDULE.has_thread_ended.load(Relaxed)
        && ACCOUNTS.kept_in_slices.get() > WORTHWHILE_BYTES
        && WISHES.allow_haste()
    {
        SCHEDULE.has_thread_ended.store(false, Relaxed);
        if ROUND.with(Wait::Never, Round::clear_after_ended_threads) != Some(true) {
            note_ended_thread();
        }
    }
}

pub fn note_ended_thread() {
    set_flag(&SCHEDULE.has_thread_ended, true);
}

/// What the promise needs, if no call ever follows.
fn release_at_once(growing: Option<usize>, now: usize) {
    if !WISHES.allow_haste() {
        return;
    }
    // Blocks that were freed into a sleeping thread's pages, and those that it cached while alone.
    if ACCOUNTS.freed_remotely.get() > 0 && ACCOUNTS.held.get() > 4 * WORTHWHILE_BYTES
        || forbids_delayed_frees() && threads::others_have_caches()
    {
        ROUND.with(Wait::Never, |round| round.reclaim(&mut Effort(STEP_MICROSECONDS)));
    }
    let budget = accounts::budget();
    let reserve = SCHEDULE.reserve.with(Wait::Briefly, |reserve| *reserve).unwrap_or_default();
    let kept_spare = if WISHES.delay.get() == 0 { reserve.bytes(budget) } else { 0 };
    let spare = budget.totals.spare.saturating_sub(kept_spare.max(WISHES.least_kept.get()));
    let stranded = reserve.unearned(budget.stranded()).saturating_sub(WISHES.least_kept.get());
    if spare + stranded > 0 {
        let released = pools::release_spare(spare, growing, Wait::Briefly)
            + pools::release_kept(stranded, growing, &mut Effort(STEP_MICROSECONDS));
        SCHEDULE.reserve.with(Wait::Never, |reserve| reserve.note_returned(released, now));
    }
    if kept_block::resident() > 0 && accounts::budget().exceeds_slack_in_loop() {
        kept_block::discard();
    }
}

/// Call this before the process takes much memory that no ledger hands out.
pub fn before_other_growth(bytes: usize) {
    let wanted =
        ACCOUNTS.spare.get().saturating_sub(WORTHWHILE_BYTES + WISHES.least_kept.get()).min(bytes);
    if wanted > 0 && WISHES.allow_haste() {
        pools::release_spare(wanted, None, Wait::Never);
    }
}

/// Does some of the round that is due, and returns the milliseconds until there is more to do.
/// If any call would have begun it, the program has slept for as long as it is overdue.
fn take_step(now: usize, was_left_to_calls: bool) -> usize {
    let step = |round: &mut Round| {
        round.is_inherited |= SCHEDULE.has_forked.swap(false, Relaxed);
        let (spare, effort) = (ACCOUNTS.spare.get(), &mut Effort(STEP_MICROSECONDS));
        round.advance(period(), effort);
        let overdue = now.checked_sub(SCHEDULE.next_round_at.get());
        if let Some(overdue) = overdue.filter(|_| !round.is_under_way()) {
            SCHEDULE.next_round_at.set(now + period());
            round.begin(was_left_to_calls && overdue >= period());
            round.advance(period(), effort);
        }
        let aged = spare.saturating_sub(ACCOUNTS.spare.get());
        SCHEDULE.reserve.with(Wait::Never, |reserve| reserve.note_aged(aged, accounts::budget()));
        SCHEDULE
            .is_unfinished
            .store(round.is_under_way() || round.waiting > WORTHWHILE_BYTES, Relaxed);
        if round.is_under_way() { 0 } else { SCHEDULE.next_round_at.get().saturating_sub(now) }
    };
    ROUND.with(Wait::Never, step).unwrap_or(1)
}

/// The background thread's [work](background::Work).
fn take_turn(is_last: bool) -> Option<i64> {
    let now = glibc::coarse_milliseconds();
    let others = observer::tell(|it| (it.take_turn)(is_last)).flatten();
    if is_last {
        SCHEDULE.is_watching.store(false, Relaxed);
        // Only the program's own threads can tell a hook.
        if hooks::on_madvise().is_none() {
            release_at_once(None, now);
        }
        SCHEDULE.is_left_to_calls.store(is_pending(), Relaxed);
        return None;
    }
    membarrier::register_if_wanted();
    let is_needed = || is_pending() && !SCHEDULE.has_exited.load(Relaxed);
    let pause = is_needed()
        .then(|| take_step(now, false).min(watch_other_growth()))
        .filter(|_| is_needed());
    publish_free_bytes();
    pause.map(|milliseconds| milliseconds as i64 * 1_000_000).into_iter().chain(others).min()
}

/// Spare memory must not raise the peak of a program that goes on to fill mappings of its own.
/// Returns the milliseconds until the next look.
fn watch_other_growth() -> usize {
    let is_watching = ACCOUNTS.spare.get() > WATCHED_SPARE_BYTES;
    SCHEDULE.is_watching.store(is_watching, Relaxed);
    let (peak, faulted) = sys::peak_and_faulted_bytes();
    let mut figures = SCHEDULE.seen.iter().zip([peak, faulted, ACCOUNTS.fresh.get()]);
    let [peak, faulted, own] = core::array::from_fn(|_| {
        figures.next().map_or(0, |(seen, now)| {
            let before = seen.get();
            seen.set(now);
            if before == 0 { 0 } else { now.saturating_sub(before) }
        })
    });
    if is_watching {
        before_other_growth(
            Some(peak.max(faulted).saturating_sub(own)).filter(|&it| it >= MIB).unwrap_or(0) * 2,
        );
    }
    if is_watching { WATCH_MILLISECONDS } else { usize::MAX }
}

/// Has the background thread take a turn soon, and returns whether it will.
pub fn wake_thread() -> bool {
    let has_thread = background::ensure(take_turn, glibc::coarse_milliseconds());
    if has_thread {
        background::wake();
    }
    has_thread
}

fn publish_free_bytes() {
    if session::view().is_some() {
        let budget = accounts::budget();
        record::free_resident(budget.free_resident() + kept_block::resident());
    }
}

/// Follows the user's `purge_delay`, in milliseconds.
pub fn delay_by(milliseconds: usize) {
    match milliseconds {
        ..EVERYTHING => WISHES.delay.set(milliseconds + 1),
        _ => WISHES.least_kept.set(EVERYTHING),
    }
}

/// Follows `mallopt(M_TRIM_THRESHOLD)`, with which a negative value means "never".
pub fn keep_at_least(bytes: libc::c_int) {
    WISHES.least_kept.set((bytes as usize).min(EVERYTHING));
}

/// Gives back all that can be, and returns whether there was any. Call this outside mimalloc.
pub fn trim() -> bool {
    let is_trimmed = ROUND.with(Wait::Briefly, Round::trim).unwrap_or(false);
    publish_free_bytes();
    is_trimmed
}

/// Nothing is worth doing from now on, except to bring the process's record up to date.
pub fn at_exit() {
    SCHEDULE.has_exited.store(true, Relaxed);
    if session::is_counting() {
        pools::usage();
        ROUND.with(Wait::Briefly, |_| {
            SliceRange::all().for_each(|it| _ = sweep::measure(it, &mut Effort(0)))
        });
        publish_free_bytes();
    }
}

/// Waits for a step that is under way, so that no child gets half of one.
pub fn lock_for_fork() {
    ROUND.lock_for_fork();
    commons::lock_for_fork();
    SCHEDULE.reserve.lock_for_fork();
}

/// # Safety
/// This thread called [`lock_for_fork`].
pub unsafe fn unlock_after_fork() {
    // SAFETY: passed on to the caller.
    unsafe {
        SCHEDULE.reserve.unlock();
        commons::unlock_after_fork();
        ROUND.unlock();
    }
}

/// A child does not inherit the reserve that its parent has earned.
pub fn after_fork_in_child() {
    SCHEDULE.has_forked.store(true, Relaxed);
    WISHES.is_frugal.store(true, Relaxed);
    SCHEDULE.reserve.with(Wait::Never, |reserve| *reserve = Reserve::FORKED);
    background::after_fork_in_child();
    threads::after_fork_in_child();
}
