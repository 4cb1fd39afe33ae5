//! Heaps that are one large mapping, which the program fills without a further call.
//!
//! The helper thread looks for ranges that have filled, and gives their neighbours huge pages with
//! `MADV_COLLAPSE`. That needs no advice, which would split the mapping and so defeat `mremap`.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use once_cell::race::OnceBool;

use super::budget::{self, SAMPLES};
use super::{Change, KERNEL_PAGE, covers, huge_ranges, overlap};
use crate::shim::loader::glibc;
use crate::shim::memory::ranges::RANGE_BYTES;
use crate::shim::memory::{density, fault_ahead, transparent};
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

pub const LEAST_BYTES: usize = 4 * RANGE_BYTES;
const RANGE_PAGES: usize = RANGE_BYTES / KERNEL_PAGE;
/// A longer mapping takes several entries.
const ENTRY_RANGES: usize = 1024;
/// How far ahead to go, in ranges. It is both ways, since collectors hand out regions in either order.
const LEAD: usize = 3;
/// For each entry, in each round.
const MOST_SCANNED: usize = 64;
/// The pause grows by a tenth of the first with each round that finds nothing: 2.2 s in all.
const FIRST_PAUSE_NANOSECONDS: usize = 1_000_000;
const MOST_IDLE_ROUNDS: usize = 200;

// The states of a range.
const UNSEEN: u8 = 0;
/// Not to be touched.
const LEFT: u8 = 1;
/// A range on a huge page of ours adds to this how many of its parts are in the budget.
const FILLED: u8 = 2;
const HALF_FILLED: u8 = FILLED + SAMPLES as u8 / 2;
const AHEAD: u8 = FILLED + SAMPLES as u8;

/// A vacant entry's start is zero, and that of one being filled in is this.
const CLAIMED: usize = 1;

struct Entry {
    start: AtomicUsize,
    count: AtomicUsize,
    scanned: AtomicUsize,
}

// SAFETY: zeros are valid atomics.
static ENTRIES: [Entry; 32] = unsafe { core::mem::zeroed() };
static STATES: [[AtomicU8; ENTRY_RANGES]; 32] = [const { [const { AtomicU8::new(UNSEEN) }; _] }; _];
static IDLE_ROUNDS: AtomicUsize = AtomicUsize::new(0);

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

pub fn prepare() {
    fault_ahead::set_periodic_task(look);
}

pub fn add(mapping: Range<usize>) {
    static IS_UNFILTERED: OnceBool = OnceBool::new();
    // A program with one thread may count on that, and a filter may kill for `mincore`.
    if glibc::is_single_threaded() || !IS_UNFILTERED.get_or_init(|| !sandbox::may_be_inherited()) {
        return;
    }
    let mut start = mapping.start.next_multiple_of(RANGE_BYTES);
    for (entry, states) in ENTRIES.iter().zip(&STATES) {
        let count = (mapping.end.saturating_sub(start) / RANGE_BYTES).min(ENTRY_RANGES);
        if count > 0 && entry.start.compare_exchange(0, CLAIMED, Acquire, Relaxed).is_ok() {
            states.iter().take(count).for_each(|state| set(state, UNSEEN));
            entry.count.store(count, Relaxed);
            entry.start.store(start, Release);
            start += count * RANGE_BYTES;
        }
    }
    IDLE_ROUNDS.store(0, Relaxed);
    sandbox::unless_filtered(fault_ahead::start_periodic_task);
}

fn unproven_bytes(state: u8) -> usize {
    usize::from(state.saturating_sub(FILLED)) * (RANGE_BYTES / SAMPLES)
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
    account(state.swap(new, Relaxed), new);
}

pub fn before(change: Change, span: &Range<usize>) {
    for watched in all().filter(|watched| overlap(span, &watched.span())) {
        let first = span.start.saturating_sub(watched.start) / RANGE_BYTES;
        let ranges = watched.ranges().skip(first).take_while(|(range, _)| range.start < span.end);
        for (range, state) in ranges {
            if change.frees_pages() && covers(span, &range) {
                set(state, LEFT);
                continue;
            }
            // What may go where it cannot be measured stays in the budget for good.
            let leave = |old| (old <= FILLED || !change.frees_pages()).then_some(LEFT);
            if state.fetch_update(Relaxed, Relaxed, leave) == Ok(FILLED) {
                account(FILLED, LEFT);
            }
        }
        watched.vacate_if_done();
    }
}

/// Ranges that are in the budget stay there.
pub fn forget_all() {
    before(Change::Remap, &(0..usize::MAX));
}

/// One round of the helper thread's. Returns the pause before the next, if there is to be one.
fn look() -> Option<i64> {
    if IDLE_ROUNDS.load(Relaxed) > MOST_IDLE_ROUNDS || !transparent::are_available() {
        return None;
    }
    all().next()?;
    all().for_each(Watched::look);
    let idle = IDLE_ROUNDS.fetch_add(1, Relaxed);
    Some((FIRST_PAUSE_NANOSECONDS + idle * (FIRST_PAUSE_NANOSECONDS / 10)) as i64)
}

impl Watched {
    fn span(self) -> Range<usize> {
        self.start..self.start + self.states.len() * RANGE_BYTES
    }

    fn ranges(self) -> impl Iterator<Item = (Range<usize>, &'static AtomicU8)> {
        self.states.iter().enumerate().map(move |(index, state)| {
            (self.start + index * RANGE_BYTES..self.start + (index + 1) * RANGE_BYTES, state)
        })
    }

    fn vacate_if_done(self) {
        if self.states.iter().all(|state| matches!(state.load(Relaxed), LEFT | FILLED)) {
            self.states.iter().for_each(|state| set(state, LEFT));
            let _ = self.entry.start.compare_exchange(self.start, 0, Relaxed, Relaxed);
        }
    }

    fn look(self) {
        let first = self.entry.scanned.load(Relaxed);
        let next = Some(first + MOST_SCANNED).filter(|&next| next < self.states.len());
        self.entry.scanned.store(next.unwrap_or(0), Relaxed);
        for (index, (range, state)) in self.ranges().enumerate() {
            let old = state.load(Relaxed);
            let new = match old {
                UNSEEN if (first..first + MOST_SCANNED).contains(&index) => scan(range),
                UNSEEN | LEFT | FILLED => old,
                _ if density::of_span(range.clone(), 2).touched == 0 => old,
                _ => old.min(FILLED + budget::unproven_parts(budget::touched_parts(range)) as u8),
            };
            if new != old && state.compare_exchange(old, new, Relaxed, Relaxed).is_ok() {
                account(old, new);
                IDLE_ROUNDS.store(0, Relaxed);
            }
        }
        // The nearest first, in case the budget runs out.
        for distance in 1..=LEAD {
            for (index, state) in self.states.iter().enumerate() {
                if (FILLED..=HALF_FILLED).contains(&state.load(Relaxed)) {
                    self.fault_in(index + distance);
                    self.fault_in(index.wrapping_sub(distance));
                }
            }
        }
        self.vacate_if_done();
    }

    fn fault_in(self, index: usize) {
        let Some(state) = self.states.get(index) else { return };
        let start = self.start + index * RANGE_BYTES;
        if state.load(Relaxed) != UNSEEN || !budget::take(RANGE_BYTES) {
            return;
        }
        // Past half, copying the range would cost more than the faults that are left.
        if resident_pages(start).is_none_or(|pages| pages > RANGE_PAGES / 2)
            || state.compare_exchange(UNSEEN, AHEAD, Relaxed, Relaxed).is_err()
        {
            return budget::give_back(RANGE_BYTES);
        }
        // The kernel collapses no range that is empty.
        let collapsed = sys::advise(start..start + KERNEL_PAGE, Advice::Populate)
            .and_then(|()| sys::advise(start..start + RANGE_BYTES, Advice::Collapse));
        match collapsed {
            Ok(()) => {
                huge_ranges::add(start);
                super::note_applied(RANGE_BYTES);
            }
            Err(libc::EAGAIN) => set(state, UNSEEN),
            Err(_) => set(state, LEFT),
        }
    }
}

/// The state of a range on small pages.
fn scan(range: Range<usize>) -> u8 {
    match resident_pages(range.start) {
        Some(pages) if pages < RANGE_PAGES * 15 / 16 => UNSEEN,
        // Pages that were only read count as resident, but cost nothing.
        Some(_) if budget::touched_parts(range) >= SAMPLES * 3 / 4 => FILLED,
        _ => LEFT,
    }
}

/// Nothing if part of the range is not mapped.
fn resident_pages(start: usize) -> Option<usize> {
    let mut pages = [0u8; RANGE_PAGES];
    // SAFETY: the kernel writes a byte for each page.
    unsafe { sys::call(libc::SYS_mincore, [start, RANGE_BYTES, pages.as_mut_ptr() as usize]) }
        .ok()?;
    Some(pages.iter().map(|&page| usize::from(page & 1)).sum())
}
