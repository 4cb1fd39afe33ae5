//! The helper thread looks for ranges that are filling, and gets huge pages for their neighbours.
//!
//! In a `malloc` block it advises them, which costs nothing until they are touched. In a mapping of
//! the program's, advice would split the mapping and so defeat `mremap`: there it faults them in.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::{
    ADVISED, AHEAD, FILLED, HALF_FILLED, IN_HAND, LEFT, PACE, UNSEEN, Watched, account, all,
};
use crate::shim::boost::runtime_heaps::budget::{self, SAMPLES};
use crate::shim::boost::runtime_heaps::residency::{self, Probe, RANGE_PAGES};
use crate::shim::boost::runtime_heaps::{self, KERNEL_PAGE, huge_ranges, note_applied};
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::memory::transparent;
use crate::shim::os::sys::{self, Advice};

/// A range on small pages is filling once this many eighths of it are full.
const FILLING: u8 = 4;
/// How far ahead to go, in ranges: the least, and one more for each filled range nearby up to the
/// most. It is both ways, since sorts and collectors fill memory in either order.
const MAPPING_LEAD: (usize, usize) = (2, 3);
const BLOCK_LEAD: (usize, usize) = (3, 8);
/// Each round scans one more range with no sign of use, in each entry, for this much of its pause
/// and this many faults, without which none can have begun to fill.
const NANOSECONDS_A_RANGE: usize = 64_000;
const FAULTS_A_RANGE: usize = 4;
const MOST_SCANNED: usize = 128;
/// Sampling a huge page in full is dear. Between such rounds, it is only asked whether one has begun to fill.
const ROUNDS_BETWEEN_SAMPLES: usize = 8;

static ROUNDS: AtomicUsize = AtomicUsize::new(0);
static FAULTED: AtomicUsize = AtomicUsize::new(0);

/// Only the background thread calls this and [`take_turn`].
pub fn begin_thread() {
    if runtime_heaps::is_enabled() {
        // SAFETY: this is that thread.
        unsafe { residency::prepare_helper() };
    }
}

/// Returns the pause before the next round, if there is to be one. The last turn leaves nothing that
/// needs watching.
pub fn take_turn(is_last: bool) -> Option<i64> {
    all().next()?;
    let probe = Probe::for_helper();
    let goes_on = !is_last && transparent::are_available();
    let pause = probe.as_ref().filter(|_| goes_on).and_then(|probe| {
        let faulted = sys::peak_and_faulted_bytes().1;
        let faults = faulted.wrapping_sub(FAULTED.swap(faulted, Relaxed)) / KERNEL_PAGE;
        let scanned = (PACE.present_pause() / NANOSECONDS_A_RANGE)
            .min(faults / FAULTS_A_RANGE)
            .min(MOST_SCANNED);
        let is_thorough = ROUNDS.fetch_add(1, Relaxed).is_multiple_of(ROUNDS_BETWEEN_SAMPLES);
        all().for_each(|watched| watched.look(probe, scanned, is_thorough));
        PACE.next_pause()
    });
    if pause.is_none() {
        withdraw_advice(&probe.unwrap_or(Probe::Blind), &(0..0));
    }
    pause.map(|pause| pause as i64)
}

/// Ends all advice outside `kept`.
fn withdraw_advice(probe: &Probe, kept: &Range<usize>) {
    for watched in all() {
        for index in 0..watched.states.len() {
            let is_wanted = |old| old == ADVISED && !kept.contains(&watched.range(index).start);
            watched.update(index, is_wanted, |range, _| Some(end_advice(probe, range)));
        }
    }
}

/// The range's state afterwards.
fn end_advice(probe: &Probe, range: Range<usize>) -> u8 {
    let _ = sys::advise(range.clone(), Advice::NotHuge);
    if probe.count(&range).is_some_and(|resident| resident.pages < RANGE_PAGES) {
        return UNSEEN;
    }
    note_applied(RANGE_BYTES);
    AHEAD
}

/// The state that a range has reached, if that is a new one.
fn measure(probe: &Probe, range: Range<usize>, old: u8, is_thorough: bool) -> Option<u8> {
    let touched = || budget::touched_parts(probe, range.clone());
    let is_half_touched = || budget::samples(probe, range.clone(), 4).filter(|&it| it).count() >= 2;
    let new = match old {
        ..LEFT => measure_small_pages(probe, range.clone(), old),
        ADVISED if probe.count(&range)?.pages == 0 => old,
        // The kernel had no huge page for it.
        ADVISED if end_advice(probe, range.clone()) != AHEAD => LEFT,
        ..=HALF_FILLED if !is_thorough => old,
        AHEAD if !is_half_touched() => old,
        ..AHEAD if !is_thorough && !is_half_touched() => old,
        _ => old.min(FILLED + budget::unproven_parts(touched()) as u8),
    };
    (new != old).then_some(new)
}

fn measure_small_pages(probe: &Probe, range: Range<usize>, old: u8) -> u8 {
    let Some(full) = probe.count(&range).map(|it| it.full_eighths) else { return LEFT };
    if full <= old || full < FILLING {
        return full.max(old);
    }
    // Pages that were only read count as resident, but cost nothing.
    let is_written = budget::touched_parts(probe, range) >= usize::from(full) * SAMPLES / 8 * 3 / 4;
    match (full, is_written) {
        (8, true) => FILLED,
        (8, false) => LEFT,
        (_, true) => full,
        (_, false) => old,
    }
}

fn shows_filling(state: u8) -> bool {
    (FILLING..=HALF_FILLED).contains(&state) && state != LEFT
}

impl Watched {
    fn is_block(self) -> bool {
        self.entry.block.load(Relaxed) != 0
    }

    /// Works on a range whose state is wanted, while no call of the program's can free it.
    fn hold<T>(
        self,
        index: usize,
        is_wanted: impl Fn(u8) -> bool,
        work: impl FnOnce(Range<usize>, &AtomicU8, u8) -> Option<T>,
    ) -> Option<T> {
        let state = self.states.get(index).filter(|state| is_wanted(state.load(Relaxed)))?;
        IN_HAND.store(self.range(index).start, SeqCst);
        let old = state.load(SeqCst);
        // The entry may have gone to another mapping since the round began.
        let is_same =
            self.entry.start.load(SeqCst) == self.start && index < self.entry.count.load(Relaxed);
        let result = (is_same && is_wanted(old)).then(|| work(self.range(index), state, old));
        IN_HAND.store(0, SeqCst);
        result?
    }

    /// Gives a range the state that `next` finds, which puts nothing more in the budget.
    fn update(
        self,
        index: usize,
        is_wanted: impl Fn(u8) -> bool,
        next: impl FnOnce(Range<usize>, u8) -> Option<u8>,
    ) -> Option<u8> {
        self.hold(index, is_wanted, |range, state, old| change(state, old, next(range, old)?))
    }

    fn look(self, probe: &Probe, scanned: usize, is_thorough: bool) {
        let (first, count) = (self.entry.scanned.load(Relaxed), self.states.len());
        let next = Some(first + scanned).filter(|&next| next < count);
        self.entry.scanned.store(next.unwrap_or(0), Relaxed);
        let mut follows_use = false;
        for (index, state) in self.states.iter().enumerate() {
            let is_used = |state: &AtomicU8| shows_filling(state.load(Relaxed));
            // Filling mostly begins at an end, or beside what has been filled.
            let is_likely = !(2..count.saturating_sub(2)).contains(&index)
                || follows_use
                || self.states.get(index + 1).is_some_and(is_used);
            let is_due = |old| match old {
                LEFT | FILLED => false,
                UNSEEN => is_likely || (first..first + scanned).contains(&index),
                _ => is_likely || is_thorough,
            };
            let old = state.load(Relaxed);
            if let Some(new) =
                self.update(index, is_due, |range, old| measure(probe, range, old, is_thorough))
            {
                match old {
                    _ if shows_filling(old) || !shows_filling(new) => PACE.note_growth(),
                    ..LEFT => PACE.hurry(),
                    _ => PACE.note_range(),
                }
                if shows_filling(new) {
                    self.lead_from(probe, index);
                }
            }
            follows_use = is_used(state);
        }
        self.vacate_if_done();
    }

    fn lead_from(self, probe: &Probe, index: usize) {
        let (least, most) = if self.is_block() { BLOCK_LEAD } else { MAPPING_LEAD };
        let nearby = self.states.iter().take(index + most + 1).skip(index.saturating_sub(most));
        let filled =
            nearby.filter(|state| (FILLED..=HALF_FILLED).contains(&state.load(Relaxed))).count();
        let start = self.range(index).start;
        let reach = start.saturating_sub(most * RANGE_BYTES)..start + (most + 1) * RANGE_BYTES;
        // The nearest first, in case the budget runs out.
        for distance in 1..=(least + filled).min(most) {
            for index in [index + distance, index.wrapping_sub(distance)] {
                let is_open = |state: u8| state < FILLING;
                if !self.states.get(index).is_some_and(|state| is_open(state.load(Relaxed))) {
                    continue;
                }
                let is_near = distance <= 2;
                let make_room = || {
                    withdraw_advice(probe, &reach);
                    budget::take(RANGE_BYTES)
                };
                if !(budget::take(RANGE_BYTES) || is_near && make_room()) {
                    return;
                }
                let prepare =
                    |range, state: &_, old| self.prepare(probe, range, state, old, is_near);
                if self.hold(index, is_open, prepare).is_none() {
                    budget::give_back(RANGE_BYTES);
                }
            }
        }
    }

    /// The budget has been charged for the range, and this gives nothing if it was not used.
    fn prepare(
        self,
        probe: &Probe,
        range: Range<usize>,
        state: &AtomicU8,
        old: u8,
        is_near: bool,
    ) -> Option<()> {
        let is_block = self.is_block();
        let pages = probe.count(&range)?.pages;
        // Past half, copying the range would cost more than the faults that are left.
        (pages <= RANGE_PAGES / 2 && (pages == 0 || is_near || !is_block)).then_some(())?;
        let claimed = if is_block { ADVISED } else { AHEAD };
        state.compare_exchange(old, claimed, SeqCst, Relaxed).ok()?;
        let advise = |advice| sys::advise(range.clone(), advice);
        let result = match (is_block, pages) {
            (true, 0) => advise(Advice::Huge),
            (true, _) => advise(Advice::Huge).and_then(|()| advise(Advice::Collapse)),
            // The kernel collapses no range that is empty.
            (false, _) => sys::advise(range.start..range.start + KERNEL_PAGE, Advice::Populate)
                .and_then(|()| advise(Advice::Collapse))
                .inspect(|()| huge_ranges::add(range.start, false))
                .inspect(|()| note_applied(RANGE_BYTES)),
        };
        if let Err(error) = result {
            if is_block {
                let _ = advise(Advice::NotHuge);
            }
            // In a block, it may yet fill and so lead to the next.
            change(state, claimed, if error == libc::EAGAIN || is_block { old } else { LEFT });
        }
        Some(())
    }
}

/// Does nothing if one of the program's calls has changed the state meanwhile.
fn change(state: &AtomicU8, old: u8, new: u8) -> Option<u8> {
    state.compare_exchange(old, new, SeqCst, Relaxed).ok()?;
    account(old, new);
    Some(new)
}
