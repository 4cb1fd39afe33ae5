//! `huge-pages=auto`: huge pages for memory that the heap is about to use, if what it used before
//! turned out dense. All state here is a hint, so races between threads do no harm.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::chunks::{FreshRange, Kind};
use super::{density, transparent, window};
use crate::shim::mimalloc::layout::CHUNK_BYTES;

/// Small blocks get no huge page until they have touched this much. Less would mostly waste it.
const SMALL_HEAP_BYTES: usize = 1 << 20;
/// Less than this is too little to judge.
const LEAST_EVIDENCE_BYTES: usize = 2 << 20;

/// The start of the latest chunk that small blocks filled.
static FILLED_CHUNK: AtomicUsize = AtomicUsize::new(0);
/// What big blocks may still get before there is any proof.
static TRUSTED_BYTES: AtomicUsize = AtomicUsize::new(32 << 20);
static MEDIUM: Budget = Budget::new();
static LARGE: Budget = Budget::new();

pub fn note_growth(fresh: &FreshRange) {
    if transparent::page_bytes() > CHUNK_BYTES {
        return;
    }
    match fresh.kind {
        Kind::Small => grow_small(fresh),
        Kind::Medium => grow_within_budget(fresh, &MEDIUM),
        Kind::Large => grow_within_budget(fresh, &LARGE),
    }
}

fn grow_small(fresh: &FreshRange) {
    let (chunk, huge_page) = (fresh.chunk(), transparent::page_bytes());
    let behind = chunk.start..fresh.range.start;
    let filled = FILLED_CHUNK.load(Relaxed);
    if fresh.range.end == chunk.end {
        FILLED_CHUNK.store(chunk.start, Relaxed);
    }
    let earlier = if filled == 0 { 0..0 } else { filled..filled + CHUNK_BYTES };
    let judging_time = behind.end.saturating_sub(behind.start) < 4 * LEAST_EVIDENCE_BYTES
        || behind.end.saturating_sub(behind.start).is_multiple_of(LEAST_EVIDENCE_BYTES);
    if behind.end.saturating_sub(behind.start) + earlier.end.saturating_sub(earlier.start)
        < SMALL_HEAP_BYTES
        || !judging_time
    {
        return;
    }
    // SAFETY: both ranges lie behind the edges of their chunks.
    let density =
        unsafe { density::of_small_pages(behind.clone()).plus(density::of_small_pages(earlier)) };
    let ahead = fresh.range.end.next_multiple_of(huge_page)..chunk.end;
    match (density.forgiving_begun_pages().is_dense(), fresh.advised_end() == chunk.end) {
        (true, false)
            if density.touched_bytes() >= SMALL_HEAP_BYTES
                && transparent::make_huge(chunk.clone()) =>
        {
            fresh.set_advised_end(chunk.end);
            // The block that told us of this ground has touched its huge page already.
            if fresh.range.start % huge_page < huge_page / 2 {
                transparent::collapse(fresh.range.start & !(huge_page - 1));
            }
        }
        (false, true) if !ahead.is_empty() => {
            fresh.set_advised_end(ahead.start);
            transparent::make_small(ahead);
        }
        _ => {}
    }
}

fn grow_within_budget(fresh: &FreshRange, budget: &Budget) {
    let huge_page = transparent::page_bytes();
    // The next block touches its first page before we hear of it, so advice runs one page ahead.
    let end = (fresh.range.end + 1).next_multiple_of(huge_page).min(fresh.chunk().end);
    let advised_end = fresh.advised_end();
    if advised_end >= end {
        return;
    }
    let is_first = advised_end == fresh.chunk().start;
    let start = if is_first { fresh.range.start } else { fresh.range.start.max(advised_end) };
    let as_under_glibc = transparent::come_unasked()
        && fresh.range.end.saturating_sub(fresh.range.start) >= huge_page;
    if as_under_glibc || budget.spend(end - start) {
        transparent::make_huge(start..end);
        fresh.set_advised_end(end);
    } else if budget.has_proof() && end - start >= 4 * LEAST_EVIDENCE_BYTES.max(huge_page) {
        // A stretch from the middle of a big block is proof enough for a program that has been dense.
        let middle = start.midpoint(end) & !(huge_page - 1);
        let sample = middle..middle + LEAST_EVIDENCE_BYTES.max(huge_page);
        transparent::make_huge(start..sample.start);
        transparent::make_huge(sample.end..end);
        fresh.set_advised_end(end);
        budget.watch(sample, 0);
    } else if let Some(rest) = trusted_part(fresh, start) {
        transparent::make_huge(rest.clone());
        fresh.set_advised_end(rest.end);
        budget.watch(start..rest.start, 0);
    } else if start < fresh.range.end {
        budget.watch(start..fresh.range.end, 0);
    }
}

/// An uninitialised block is nearly always filled from its start. If that stays on small pages,
/// huge ones for the rest cost a barely used buffer nothing, and any other at most one page.
fn trusted_part(fresh: &FreshRange, start: usize) -> Option<Range<usize>> {
    let huge_page = transparent::page_bytes();
    let rest = (start + LEAST_EVIDENCE_BYTES / 2).next_multiple_of(huge_page)
        ..fresh.range.end & !(huge_page - 1);
    let spend = |trusted: usize| trusted.checked_sub(rest.end.saturating_sub(rest.start));
    let is_worth_it = !fresh.is_zeroed && !rest.is_empty();
    (is_worth_it && TRUSTED_BYTES.fetch_update(Relaxed, Relaxed, spend).is_ok()).then_some(rest)
}

/// How a block of glibc's with a mapping of its own came to be.
#[derive(Clone, Copy)]
pub enum Origin {
    New,
    GrownFrom(usize),
    /// A copy is about to touch a good part of it.
    DenseCopy,
}

pub fn note_mapped_block(block: usize, mapping: Range<usize>, origin: Origin) {
    if transparent::come_unasked() || transparent::page_bytes() > CHUNK_BYTES {
        return;
    }
    let is_dense = match origin {
        Origin::DenseCopy => true,
        Origin::New => LARGE.spend(mapping.len()),
        Origin::GrownFrom(old_size) => {
            old_size >= mapping.len() / 4
                && density::of_resident_pages(mapping.start..mapping.start + old_size).is_dense()
        }
    };
    if is_dense {
        transparent::make_huge(mapping);
    } else if matches!(origin, Origin::New) {
        LARGE.watch(mapping, block);
    }
}

/// Call this before a block of glibc's is freed, which takes the evidence with it.
#[inline(always)]
pub fn note_mapped_block_ending(block: usize) {
    if LARGE.watched_block.load(Relaxed) == block {
        LARGE.judge();
    }
}

/// Only the kernel knows how much of a big block gets touched, and only while it has small pages.
/// So some blocks are left on small pages and watched, and if they fill up, later ones get huge
/// pages on budget. A program that turns sparse wastes at most the budget.
struct Budget {
    bytes: AtomicUsize,
    /// Found dense since the last time that anything was found sparse.
    proven_bytes: AtomicUsize,
    watched_start: AtomicUsize,
    watched_end: AtomicUsize,
    /// The pointer, if what is watched is a block of glibc's.
    watched_block: AtomicUsize,
}

impl Budget {
    const PER_PROVEN_BYTE: usize = 8;
    /// Proof from small stretches never earns more than this at a time.
    const USUAL_LIMIT: usize = 64 << 20;

    const fn new() -> Self {
        Self {
            bytes: AtomicUsize::new(0),
            proven_bytes: AtomicUsize::new(0),
            watched_start: AtomicUsize::new(0),
            watched_end: AtomicUsize::new(0),
            watched_block: AtomicUsize::new(0),
        }
    }

    fn spend(&self, bytes: usize) -> bool {
        if self.bytes.load(Relaxed) < bytes {
            self.judge();
        }
        self.bytes.fetch_update(Relaxed, Relaxed, |budget| budget.checked_sub(bytes)).is_ok()
    }

    fn has_proof(&self) -> bool {
        self.proven_bytes.load(Relaxed) > 0
    }

    fn watch(&self, range: Range<usize>, block: usize) {
        self.watched_block.store(block, Relaxed);
        if self.watched_end.swap(range.end, Relaxed) != range.start {
            self.watched_start.store(range.start, Relaxed);
        }
    }

    #[cold]
    fn judge(&self) {
        let watched = self.watched_start.load(Relaxed)..self.watched_end.load(Relaxed);
        if watched.end.saturating_sub(watched.start) < LEAST_EVIDENCE_BYTES {
            return;
        }
        self.watch(0..0, 0);
        let length = watched.end.saturating_sub(watched.start);
        let proven = if density::of_resident_pages(watched.clone()).is_dense() {
            // For when it is given back and used again. glibc's mapping may be gone by now.
            if [watched.start, watched.end - 1].iter().all(|&at| window::contains(at as *mut u8)) {
                transparent::make_huge(watched);
            }
            self.proven_bytes.load(Relaxed) + length
        } else {
            0
        };
        self.proven_bytes.store(proven, Relaxed);
        self.bytes.store(
            (proven * Self::PER_PROVEN_BYTE).min(Self::USUAL_LIMIT.max(4 * length + length / 8)),
            Relaxed,
        );
    }
}
