//! Huge pages for blocks to which glibc gives a mapping of their own.
//!
//! As in the arenas, a block is advised if the one before it was dense, and counts as unproven until
//! it has been measured. Races between threads can only spoil a guess.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::accounts::{PROVEN, UNPROVEN};
use super::mode::mode;
use super::policy::huge_pages::{Density, Verdict};
use super::ranges::RANGE_BYTES;
use super::{density, growth, transparent};
use crate::protocol::settings::HugePages;
use crate::shim::os::sys;

const SAMPLES: usize = 32;

/// A block that keeps growing is measured again after this much.
const GROWTH_BETWEEN_SAMPLES: usize = 8 << 20;

/// How a block came to be.
#[derive(Clone, Copy)]
pub enum Origin {
    New,
    /// It begins with these contents, or is about to.
    Resized {
        contents: *mut u8,
        length: usize,
    },
}

struct Entry {
    /// Zero if the entry is vacant.
    block: AtomicUsize,
    end: AtomicUsize,
    /// Its length when its advice was chosen, and how much of that was advised.
    length: AtomicUsize,
    advised: AtomicUsize,
    /// Its parts of the accounts of the same names.
    proven: AtomicUsize,
    unproven: AtomicUsize,
    is_measured: AtomicBool,
}

// SAFETY: zeros are valid atomics.
static ENTRIES: [Entry; 32] = unsafe { core::mem::zeroed() };
static LATEST_WAS_DENSE: AtomicBool = AtomicBool::new(false);

impl Entry {
    fn set_proof(&self, proven: usize, unproven: usize) {
        PROVEN.change(proven as isize - self.proven.swap(proven, Relaxed) as isize);
        UNPROVEN.change(unproven as isize - self.unproven.swap(unproven, Relaxed) as isize);
    }

    fn vacate(&self) {
        self.set_proof(0, 0);
        self.block.store(0, Relaxed);
    }

    #[inline(never)]
    fn measure(&self) {
        let block = self.block.load(Relaxed);
        if block == 0 || self.is_measured.swap(true, Relaxed) || !transparent::can_advise() {
            return;
        }
        let found = density::of_span(block..self.end.load(Relaxed), SAMPLES);
        LATEST_WAS_DENSE.store(found.verdict() == Verdict::Dense, Relaxed);
        // Touched memory leaves the same room under the promise on pages of either size.
        self.set_proof(
            found.touched,
            (found.sampled - found.touched).min(self.advised.load(Relaxed)),
        );
    }
}

/// Advice for less than all of this splits the mapping, and glibc can then no longer remap it.
fn mapping_of(block: &Range<usize>) -> Range<usize> {
    block.start & !(sys::page_size() - 1)..block.end.next_multiple_of(sys::page_size())
}

/// Only such blocks get an entry, so that freeing most others needs no search.
#[inline(always)]
fn may_have_entry(block: usize) -> bool {
    block % 4096 <= 64
}

pub fn advise(block: Range<usize>, origin: Origin) {
    match mode() {
        HugePages::Never => {}
        HugePages::Auto if transparent::come_unasked() || !transparent::can_advise() => {}
        HugePages::Auto => advise_within_budget(block, origin),
        _ => _ = transparent::make_huge(mapping_of(&block)),
    }
}

fn advise_within_budget(block: Range<usize>, origin: Origin) {
    let length = block.end.saturating_sub(block.start);
    ENTRIES.iter().for_each(Entry::measure);
    let (is_dense, found) = match origin {
        Origin::New => (LATEST_WAS_DENSE.load(Relaxed), Density::default()),
        Origin::Resized { contents, length: old } => {
            let found =
                density::of_span(contents.addr()..contents.addr() + old.min(length), SAMPLES);
            (found.verdict() == Verdict::Dense, found)
        }
    };
    let entry = may_have_entry(block.start).then(|| new_entry(block.start)).flatten();
    entry.inspect(|entry| entry.set_proof(found.touched, 0));
    let allowed =
        if is_dense && entry.is_some() { found.touched + growth::budget().allowance() } else { 0 };
    let mapping = mapping_of(&block);
    let end = if allowed >= length {
        mapping.end
    } else {
        mapping.start + allowed / RANGE_BYTES * RANGE_BYTES
    };
    let advised = if transparent::make_huge(mapping.start..end) { allowed.min(length) } else { 0 };
    // Advice follows a mapping as it grows.
    if matches!(origin, Origin::Resized { .. }) && end < mapping.end {
        transparent::make_small(end..mapping.end);
    }
    if let Some(entry) = entry {
        entry.end.store(block.end, Relaxed);
        entry.length.store(length, Relaxed);
        entry.advised.store(advised, Relaxed);
        entry.set_proof(found.touched, advised.saturating_sub(found.touched));
        entry.is_measured.store(false, Relaxed);
    }
}

fn new_entry(block: usize) -> Option<&'static Entry> {
    let take = |entry: &&Entry| entry.block.compare_exchange(0, block, Relaxed, Relaxed).is_ok();
    // A block that has proved dense needs its entry least.
    let is_proven = |entry: &&Entry| entry.unproven.load(Relaxed) <= entry.proven.load(Relaxed) / 8;
    let evict =
        || ENTRIES.iter().find(is_proven).inspect(|entry| entry.block.store(block, Relaxed));
    ENTRIES.iter().find(take).or_else(evict)
}

#[inline(always)]
fn entry_of(block: usize) -> Option<&'static Entry> {
    may_have_entry(block)
        .then(|| ENTRIES.iter().find(|entry| entry.block.load(Relaxed) == block))?
}

/// Call this before any block of the system allocator's is freed.
#[inline(always)]
pub fn forget(block: usize) {
    entry_of(block).inspect(|entry| {
        entry.measure();
        entry.vacate();
    });
}

/// Runs the system allocator's `realloc`. Also returns whether the block needs no new advice.
pub fn resize(block: *mut u8, size: usize, realloc: impl FnOnce() -> *mut u8) -> (*mut u8, bool) {
    let Some(entry) = entry_of(block.addr()) else { return (realloc(), false) };
    let (length, advised) = (entry.length.load(Relaxed), entry.advised.load(Relaxed));
    let is_uniform = advised == 0 || advised == length;
    if !is_uniform {
        // Only a mapping with the same advice throughout can be remapped.
        transparent::make_small(mapping_of(&(block.addr()..entry.end.load(Relaxed))));
    }
    let resized = realloc();
    let advice_holds = is_uniform
        && !resized.is_null()
        && size.abs_diff(length) < GROWTH_BETWEEN_SAMPLES
        && may_have_entry(resized.addr());
    if advice_holds {
        entry.block.store(resized.addr(), Relaxed);
        entry.end.store(resized.addr() + size, Relaxed);
    } else {
        entry.vacate();
    }
    (resized, advice_holds)
}
