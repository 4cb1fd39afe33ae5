//! Heaps that are one large mapping or `malloc` block, which the program fills without a further call.
//!
//! This is the table of them, as the program's calls change it. The helper thread's part is in [`look`].

mod look;
mod pace;

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use once_cell::race::OnceBool;

use super::budget::{self, SAMPLES};
use super::residency::{self, Probe};
use super::{Change, covers, overlap};
use crate::shim::boost::fault_ahead;
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::memory::{background, manager, transparent};
use crate::shim::os::futex;

pub use look::{begin_thread, take_turn};

pub const LEAST_BYTES: usize = 4 * RANGE_BYTES;
/// A longer mapping takes several entries.
const ENTRY_RANGES: usize = 1024;
/// At the start of a block, and at its end.
const STAKED_RANGES: (usize, usize) = (6, 4);

// The states of a range. Below `LEFT` it is on small pages, and that many eighths of it are full.
const UNSEEN: u8 = 0;
/// Not to be touched.
const LEFT: u8 = 8;
/// A range on a huge page of ours adds to this how many of its parts are in the budget.
const FILLED: u8 = 9;
const HALF_FILLED: u8 = FILLED + SAMPLES as u8 / 2;
const AHEAD: u8 = FILLED + SAMPLES as u8;
/// All in the budget, like [`AHEAD`]. Only such a range may have advice for a huge page.
const ADVISED: u8 = AHEAD + 1;

/// A vacant entry's start is zero, and that of one being filled in is this.
const CLAIMED: usize = 1;

struct Entry {
    start: AtomicUsize,
    count: AtomicUsize,
    /// The `malloc` block that it is part of, or zero.
    block: AtomicUsize,
    scanned: AtomicUsize,
}

// SAFETY: zeros are valid atomics.
static ENTRIES: [Entry; 32] = unsafe { core::mem::zeroed() };
#[unsafe(link_section = ".bss.tables")]
static STATES: [[AtomicU8; ENTRY_RANGES]; 32] = [const { [const { AtomicU8::new(UNSEEN) }; _] }; _];
/// The lowest bits of the address of a block that has been watched, as a set.
static BLOCK_OFFSETS: AtomicUsize = AtomicUsize::new(0);
/// The start of the range that the helper is working on, or zero.
static IN_HAND: AtomicUsize = AtomicUsize::new(0);
static PACE: pace::Pace = pace::Pace::new();

/// The whole ranges of a mapping.
#[derive(Clone, Copy)]
struct Watched {
    entry: &'static Entry,
    start: usize,
    states: &'static [AtomicU8],
}

fn all() -> impl Iterator<Item = Watched> {
    ENTRIES.iter().zip(&STATES).filter_map(|(entry, states)| {
        let start = Some(entry.start.load(Acquire)).filter(|&start| start > CLAIMED)?;
        Some(Watched { entry, start, states: states.get(..entry.count.load(Relaxed))? })
    })
}

pub fn is_possible() -> bool {
    static IS_WORTHWHILE: OnceBool = OnceBool::new();
    background::is_allowed()
        && IS_WORTHWHILE
            .get_or_init(|| fault_ahead::has_headroom() && residency::is_known_to_helper())
}

/// `block` is the `malloc` block that the mapping holds, or zero. Only a block may be staked.
pub fn add(mapping: Range<usize>, block: usize, is_staked: bool) {
    if block != 0 {
        BLOCK_OFFSETS.fetch_or(offset_bit(block), Relaxed);
        // Ranges whose advice has ended then join their neighbours again.
        transparent::make_small(mapping.clone());
    }
    let mut start = mapping.start.next_multiple_of(RANGE_BYTES);
    for (entry, states) in ENTRIES.iter().zip(&STATES) {
        let count = (mapping.end.saturating_sub(start) / RANGE_BYTES).min(ENTRY_RANGES);
        if count > 0 && entry.start.compare_exchange(0, CLAIMED, Acquire, Relaxed).is_ok() {
            states.iter().take(count).for_each(|state| set(state, UNSEEN));
            if is_staked {
                Watched { entry, start, states: states.get(..count).unwrap_or_default() }.stake();
            }
            entry.count.store(count, Relaxed);
            entry.block.store(block, Relaxed);
            entry.scanned.store(0, Relaxed);
            entry.start.store(start, SeqCst);
            start += count * RANGE_BYTES;
        }
    }
    PACE.hurry();
    // Nothing would measure the stake.
    if !manager::wake_thread() && is_staked {
        before_block(Change::Unmap, block);
    }
}

#[inline(always)]
fn offset_bit(block: usize) -> usize {
    1 << (block % 4096 / 16).min(63)
}

/// Spares most frees the search.
#[inline(always)]
pub fn may_hold(block: usize) -> bool {
    BLOCK_OFFSETS.load(Relaxed) & offset_bit(block) != 0
}

/// Returns the unproven bytes that the block keeps, which are the caller's to account for.
#[inline(never)]
pub fn before_block(change: Change, block: usize) -> usize {
    let parts = all().filter(|it| it.entry.block.load(Relaxed) == block);
    let unproven = parts.map(|it| it.before(change, &it.span(), super::may_sample())).sum();
    budget::give_back(unproven);
    unproven
}

pub fn before(change: Change, span: &Range<usize>) {
    all().filter(|watched| overlap(span, &watched.span())).for_each(|watched| {
        watched.before(change, span, super::may_sample());
    });
}

/// Ranges that are resident and in the budget stay there.
pub fn forget_all() {
    all().for_each(|watched| _ = watched.before(Change::Remap, &watched.span(), false));
}

pub fn after_fork_in_child() {
    IN_HAND.store(0, Relaxed);
    forget_all();
}

fn unproven_bytes(state: u8) -> usize {
    usize::from(state.min(AHEAD).saturating_sub(FILLED)) * (RANGE_BYTES / SAMPLES)
}

/// Follows a change of state that puts nothing more in the budget.
fn account(old: u8, new: u8) {
    if unproven_bytes(old) > unproven_bytes(new) {
        budget::give_back(unproven_bytes(old) - unproven_bytes(new));
    }
    if (old == FILLED) != (new == FILLED) {
        budget::change_proven(RANGE_BYTES as isize * if new == FILLED { 1 } else { -1 });
    }
}

fn set(state: &AtomicU8, new: u8) {
    account(state.swap(new, SeqCst), new);
}

/// Once a range is [`LEFT`] and this returns, the helper does nothing more to it.
fn wait_for_helper(range: &Range<usize>) {
    // Bounded, because a child that was cloned without fork handlers has the word but no helper.
    let is_held = |_: &usize| IN_HAND.load(SeqCst) == range.start;
    if (0..20_000).take_while(is_held).inspect(|_| futex::pause()).count() == 20_000 {
        IN_HAND.store(0, SeqCst);
    }
}

impl Watched {
    fn span(self) -> Range<usize> {
        self.start..self.start + self.states.len() * RANGE_BYTES
    }

    fn range(self, index: usize) -> Range<usize> {
        self.start + index * RANGE_BYTES..self.start + (index + 1) * RANGE_BYTES
    }

    /// Advises both ends, which a block can fill before the helper's first look.
    fn stake(self) {
        let count = self.states.len();
        let front = count.min(STAKED_RANGES.0);
        for end in [0..front, count.saturating_sub(STAKED_RANGES.1).max(front)..count] {
            let bytes = self.range(end.start).start..self.range(end.end).start;
            if bytes.is_empty() || !budget::take(bytes.len()) {
                return;
            } else if !transparent::make_huge(bytes.clone()) {
                return budget::give_back(bytes.len());
            }
            self.states.iter().take(end.end).skip(end.start).for_each(|it| set(it, ADVISED));
        }
    }

    /// Returns what stays in the budget, and can no longer be measured here.
    fn before(self, change: Change, span: &Range<usize>, may_sample: bool) -> usize {
        let mut unproven = 0;
        let first = span.start.saturating_sub(self.start) / RANGE_BYTES;
        for (index, state) in self.states.iter().enumerate().skip(first) {
            let range = self.range(index);
            if range.start >= span.end {
                break;
            }
            let is_freed = change.frees_pages() && covers(span, &range);
            // The rest of a huge page stays where it can be measured, and freed in its turn.
            let stays =
                |old| change.frees_pages() && !is_freed && (FILLED + 1..=AHEAD).contains(&old);
            let left = state.fetch_update(SeqCst, SeqCst, |old| (!stays(old)).then_some(LEFT));
            wait_for_helper(&range);
            let Ok(old) = left else { continue };
            if old == ADVISED {
                transparent::make_small(range.clone());
            }
            let wasted = if is_freed { 0 } else { wasted_bytes(range, old, may_sample) };
            account(old, if wasted == 0 { LEFT } else { old });
            if wasted > 0 {
                budget::give_back(unproven_bytes(old) - wasted);
            }
            unproven += wasted;
        }
        self.vacate_if_done();
        unproven
    }

    fn vacate_if_done(self) {
        let is_done =
            || self.states.iter().all(|state| matches!(state.load(SeqCst), LEFT | FILLED));
        // Claimed meanwhile, so that a late thread cannot wipe the entry's next use.
        let claim = || self.entry.start.compare_exchange(self.start, CLAIMED, SeqCst, Relaxed);
        if is_done() && claim().is_ok() {
            let is_done = is_done() && self.entry.count.load(Relaxed) == self.states.len();
            self.states.iter().filter(|_| is_done).for_each(|state| set(state, LEFT));
            self.entry.start.store(if is_done { 0 } else { self.start }, SeqCst);
        }
    }
}

/// What stays in the budget for good, of a range that may go where it cannot be measured.
fn wasted_bytes(range: Range<usize>, state: u8, may_sample: bool) -> usize {
    if unproven_bytes(state) == 0 || !may_sample {
        return if state == ADVISED { 0 } else { unproven_bytes(state) };
    }
    let probe = Probe::for_caller();
    let touched = budget::touched_parts(&probe, range.clone());
    let is_resident = !matches!(probe, Probe::Blind) && probe.is_resident(range.start);
    if state == ADVISED && touched == 0 && !is_resident {
        return 0;
    }
    unproven_bytes(state.min(FILLED + budget::unproven_parts(touched) as u8))
}
