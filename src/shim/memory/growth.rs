//! Choosing pages for each range as the heap reaches it, before anything there is touched.
//!
//! A range gets huge pages if the ones before it turned out dense, and stays unproven until it has
//! been measured in its turn. Races between threads can only spoil a guess.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

pub use super::accounts::budget;
use super::accounts::{IN_PAGES, UNPROVEN};
use super::mode::mode;
use super::policy::MIB;
use super::policy::huge_pages::{Density, Verdict};
use super::ranges::{
    self, EMPTY, HUGE, LOCKED, POOL, PREFAULTED, RANGE_BYTES, RANGE_SLICES, SPLIT, State,
};
use super::{
    advice, density, fault_ahead, kept_block, mapped_blocks, mapping, runtime_heaps, transparent,
};
use crate::protocol::settings::HugePages;
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::layout::{CHUNK_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::page::Page;
use crate::shim::os::{sandbox, thread};

/// The latest page to reach an empty range, until it is measured: its address plus its slices.
static LATEST: AtomicUsize = AtomicUsize::new(0);
/// Where the search for unproven ranges to measure again goes on.
static RECHECKED: AtomicUsize = AtomicUsize::new(0);

/// Large blocks that had not been touched at all when they were measured.
static UNUSED_IN_A_ROW: AtomicU8 = AtomicU8::new(0);

struct LatestVerdict(AtomicU8);

static ALL_BLOCKS: LatestVerdict = LatestVerdict(AtomicU8::new(Verdict::Unknown as u8));
static LARGE_BLOCKS: LatestVerdict = LatestVerdict(AtomicU8::new(Verdict::Unknown as u8));

impl LatestVerdict {
    fn get(&self) -> Verdict {
        let verdicts = [Verdict::Unknown, Verdict::Sparse, Verdict::Dense];
        verdicts.get(usize::from(self.0.load(Relaxed))).copied().unwrap_or(Verdict::Unknown)
    }

    fn update(&self, density: Density) {
        if density.verdict() != Verdict::Unknown {
            self.0.store(density.verdict() as u8, Relaxed);
        }
    }
}

fn is_choosing() -> bool {
    mode() == HugePages::Auto && transparent::are_available() && !sandbox::is_filtered()
}

/// Prepares the ranges under a new page, and returns how many of its bytes were not resident.
#[inline(always)]
pub fn note_acquired(mimalloc: Started, page: Page, span: Range<usize>) -> usize {
    let mut fresh = 0..0;
    for (start, state) in ranges::overlapping(span.clone()) {
        if state.flags() & (EMPTY | LOCKED) != 0
            && state.clear(EMPTY | LOCKED | PREFAULTED) & EMPTY != 0
        {
            fresh = if fresh.is_empty() { start } else { fresh.start }..start + RANGE_BYTES;
        }
    }
    if !fresh.is_empty() {
        open(mimalloc, page, span.clone(), fresh.clone());
    } else if page.was_zero()
        && page.shared_bytes() == Some(SLICE_BYTES)
        && span.start.is_multiple_of(4 * SLICE_BYTES)
    {
        reconsider(mimalloc, &span);
    }
    if page.was_zero() && page.shared_bytes() == Some(SLICE_BYTES) {
        runtime_heaps::note_small_blocks(span.clone());
    }
    if page.was_zero() {
        span.end - span.start
    } else {
        span.end.min(fresh.end).saturating_sub(span.start.max(fresh.start))
    }
}

#[inline(never)]
fn open(mimalloc: Started, page: Page, span: Range<usize>, fresh: Range<usize>) {
    advice::include_in_cores(fresh.clone());
    let huge = match mode() {
        HugePages::Never => 0..0,
        HugePages::Auto => choose(mimalloc, page, &span, fresh.clone()),
        _ => fresh.clone(),
    };
    let is_chosen = !huge.is_empty();
    if is_chosen && mapping::commit(huge.clone()).is_ok() {
        advice::make_huge(huge);
    }
    if fault_ahead::is_enabled() && page.shared_bytes() == Some(SLICE_BYTES) {
        let is_huge = mapping::is_on_huge_pages(span.start) && transparent::are_available();
        // The range may have been advised ahead of a heap that has stopped filling since.
        let most_lead = if is_chosen { IN_PAGES.get() / 20 } else { 0 };
        fault_ahead::heap_grew(|lead| {
            is_huge.then(|| advise_ahead(fresh.end, lead.min(most_lead)))
        });
    }
}

/// The part of `fresh` that gets huge pages.
fn choose(mimalloc: Started, page: Page, span: &Range<usize>, fresh: Range<usize>) -> Range<usize> {
    if !transparent::can_advise() {
        return 0..0;
    }
    let slices = (span.end.saturating_sub(span.start) / SLICE_BYTES).min(SLICE_BYTES - 1);
    let previous = match LATEST.swap(span.start + slices, Relaxed) {
        0 if ALL_BLOCKS.get() == Verdict::Unknown => fresh.start - 1..fresh.start,
        latest => unpack(latest),
    };
    let is_large =
        page.shared_bytes().is_none() && span.end.saturating_sub(span.start) >= RANGE_BYTES;
    let found = measure(mimalloc, previous, span);
    let is_uninitialised = is_large && !thread::state().memory.is_zeroing.get();
    if is_large {
        LARGE_BLOCKS.update(mapped_blocks::measure_new());
    }
    let wanted = match if is_large { LARGE_BLOCKS.get() } else { ALL_BLOCKS.get() } {
        Verdict::Dense if is_large || is_filling(mimalloc, fresh.start) => fresh.clone(),
        // An uninitialised block is nearly always filled from its start. If that stays on small
        // pages, huge ones for the rest cost a barely used buffer nothing.
        Verdict::Unknown if is_uninitialised => {
            (span.start + MIB).next_multiple_of(RANGE_BYTES).max(fresh.start)
                ..span.end & !(RANGE_BYTES - 1)
        }
        _ => 0..0,
    };
    // A huge page takes less time than the faults for a quarter of it.
    let is_promising = if is_large { is_uninitialised } else { found.touched >= RANGE_BYTES / 4 };
    let wanted = match is_promising && wanted != fresh && runtime_heaps::may_use_huge_pages() {
        true => widen(mimalloc, span, wanted, fresh),
        false => wanted,
    };
    if budget().allowance() < wanted.end.saturating_sub(wanted.start) {
        measure_again(mimalloc, span);
    }
    wanted.start..wanted.end.min((wanted.start + budget().allowance()) & !(RANGE_BYTES - 1))
}

/// Adds as much more of `fresh` as may be advised without evidence.
fn widen(
    mimalloc: Started,
    span: &Range<usize>,
    wanted: Range<usize>,
    fresh: Range<usize>,
) -> Range<usize> {
    let rest = fresh.len().saturating_sub(wanted.len());
    if budget().speculation() < rest {
        measure_again(mimalloc, span);
    }
    let more = budget().speculation().min(rest) / RANGE_BYTES * RANGE_BYTES;
    if more == 0 {
        return wanted;
    }
    runtime_heaps::note_applied(more);
    fresh.start..fresh.start + wanted.len() + more
}

/// Pages that threads own can be full too, which shows in the ranges before `start`.
fn is_filling(mimalloc: Started, start: usize) -> bool {
    let is_full = |back: usize| {
        let earlier = density::of_range(mimalloc, start - back * RANGE_BYTES, &(0..0));
        4 * earlier.all.touched >= 3 * RANGE_BYTES
    };
    budget().is_filling() || [1, 3].into_iter().any(is_full)
}

fn unpack(latest: usize) -> Range<usize> {
    let start = latest & !(SLICE_BYTES - 1);
    start..start + latest % SLICE_BYTES * SLICE_BYTES
}

fn measure(mimalloc: Started, span: Range<usize>, skipped: &Range<usize>) -> Density {
    let (mut all, mut large) = (Density::default(), Density::default());
    for (start, state) in ranges::overlapping(span.clone()) {
        let found = prove(mimalloc, start, state, skipped);
        for (sum, part) in [(&mut all, found.all), (&mut large, found.large)] {
            *sum = Density {
                touched: sum.touched + part.touched,
                sampled: sum.sampled + part.sampled,
            };
        }
        // The rest would cost page faults to read, and is on small pages anyway.
        if all.verdict() == Verdict::Sparse
            && all.sampled >= RANGE_BYTES
            && state.flags() & HUGE == 0
            && UNPROVEN.get() == 0
        {
            break;
        }
    }
    // A program often allocates two or three arrays before it fills any of them.
    let is_unused = span.end.saturating_sub(span.start) >= RANGE_BYTES
        && large.touched < large.sampled / 8
        && !density::is_begun(span.start);
    let unused_in_a_row =
        if is_unused { UNUSED_IN_A_ROW.load(Relaxed).saturating_add(1) } else { 0 };
    UNUSED_IN_A_ROW.store(unused_in_a_row, Relaxed);
    if !(1..=2).contains(&unused_in_a_row) || LARGE_BLOCKS.get() != Verdict::Dense {
        ALL_BLOCKS.update(all);
        LARGE_BLOCKS.update(large);
    }
    all
}

fn prove(
    mimalloc: Started,
    start: usize,
    state: &State,
    skipped: &Range<usize>,
) -> density::RangeDensity {
    let found = density::of_range(mimalloc, start, skipped);
    if state.flags() & (HUGE | EMPTY) == HUGE {
        let untouched = (found.all.sampled - found.all.touched) / SLICE_BYTES;
        advice::set_proof(state, RANGE_SLICES.saturating_sub(untouched), untouched);
    }
    found
}

/// Makes room in the budget. Some memory was measured before the program had filled it.
pub fn measure_again(mimalloc: Started, skipped: &Range<usize>) {
    kept_block::release();
    mapped_blocks::measure_again();
    let after = RECHECKED.swap(0, Relaxed);
    let unproven =
        ranges::all().filter(|&(start, state)| start > after && state.unproven.load(Relaxed) > 4);
    for (start, state) in unproven.take(4) {
        prove(mimalloc, start, state, skipped);
        RECHECKED.store(start, Relaxed);
    }
}

/// A large block takes the evidence with it.
#[inline(always)]
pub fn note_released(mimalloc: Started, span: Range<usize>) {
    let latest = LATEST.load(Relaxed);
    if span.end - span.start >= MIB
        && unpack(latest).start == span.start
        && LATEST.swap(0, Relaxed) == latest
        && is_choosing()
    {
        measure(mimalloc, span, &(0..0));
    }
}

/// A range that began on small pages can turn out to be filling with small blocks.
#[inline(never)]
fn reconsider(mimalloc: Started, span: &Range<usize>) {
    let start = span.start & !(RANGE_BYTES - 1);
    if ranges::at(start).is_some_and(|state| state.flags() & (HUGE | SPLIT | POOL) == 0)
        && span.start - start <= RANGE_BYTES / 2
        && is_choosing()
        && budget().is_filling()
        && budget().allowance() >= RANGE_BYTES
        && let found = density::of_range(mimalloc, start, span).all
        && found.sampled > 0
        && 8 * found.touched >= 7 * found.sampled
        && mapping::is_committed_eagerly()
    {
        advice::make_huge(start..start + RANGE_BYTES);
        transparent::collapse(start..start + RANGE_BYTES);
    }
}

/// A range that lost its huge page is full of small blocks again, so khugepaged may give it one.
pub fn note_refilled(start: usize, state: &State) {
    if mode() != HugePages::Never && !sandbox::is_filtered() && transparent::are_available() {
        state.clear(SPLIT);
        advice::make_huge(start..start + RANGE_BYTES);
        advice::set_proof(state, 0, 0);
    }
}

/// Advises the empty ranges that small blocks will fill next, for the helper thread to fault in.
fn advise_ahead(start: usize, lead: usize) -> Range<usize> {
    let lead = if mapping::is_committed_eagerly() { lead } else { 0 };
    let limit = (start + lead.min(budget().allowance())).min(start.next_multiple_of(CHUNK_BYTES));
    let empty = ranges::overlapping(start..limit & !(RANGE_BYTES - 1))
        .take_while(|(_, state)| state.flags() & EMPTY != 0);
    let ahead =
        start..start + empty.inspect(|(_, state)| _ = state.set(PREFAULTED)).count() * RANGE_BYTES;
    advice::make_huge(ahead.clone());
    ahead
}
