//! Huge pages for blocks to which glibc gives a mapping of their own.
//!
//! As in the arenas, a block is advised if the one before it was dense, and counts as unproven until
//! it has been measured. Races between threads can only spoil a guess.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::accounts::{PROVEN, UNPROVEN};
use super::mode::mode;
use super::policy::huge_pages::Verdict;
use super::ranges::RANGE_BYTES;
use super::{density, growth, transparent};
use crate::protocol::settings::HugePages;
use crate::shim::os::sys;

const SAMPLES: usize = 32;

/// How a block came to be.
#[derive(Clone, Copy)]
pub enum Origin {
    New,
    GrownFrom(usize),
    /// A copy of this memory is about to fill a good part of it.
    CopyOf(*mut u8, usize),
}

struct Entry {
    /// Zero if the entry is vacant.
    block: AtomicUsize,
    end: AtomicUsize,
    /// From the block's start.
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

/// Overrules the advice that glibc gives under its `hugetlb` tunable, or the kernel's default.
pub fn keep_small_if_asked(block: Range<usize>) {
    if mode() == HugePages::Never {
        transparent::make_small(mapping_of(&block));
    }
}

pub fn advise(block: Range<usize>, origin: Origin) {
    let mapping = mapping_of(&block);
    let is_dense = |memory| density::of_span(memory, SAMPLES).verdict() == Verdict::Dense;
    match (mode(), origin) {
        (HugePages::Never, _) => transparent::make_small(mapping),
        (HugePages::Auto, _) if transparent::come_unasked() || !transparent::can_advise() => {}
        (HugePages::Auto, Origin::New) => advise_new(block),
        // What grows by `realloc` is filled from its start, and so wastes one huge page at most.
        (HugePages::Auto, Origin::GrownFrom(old))
            if old >= block.end.saturating_sub(block.start) / 4
                && is_dense(block.start..block.start + old / 2) =>
        {
            _ = transparent::make_huge(mapping)
        }
        (HugePages::Auto, Origin::CopyOf(old, length))
            if is_dense(old as usize..old as usize + length) =>
        {
            _ = transparent::make_huge(mapping)
        }
        (HugePages::Auto, _) => transparent::make_small(mapping),
        _ => _ = transparent::make_huge(mapping),
    }
}

fn advise_new(block: Range<usize>) {
    ENTRIES.iter().for_each(Entry::measure);
    let take = |entry: &&Entry| {
        let old = entry.block.load(Relaxed);
        old == 0 && entry.block.compare_exchange(old, block.start, Relaxed, Relaxed).is_ok()
    };
    // A block that has proved dense needs its entry least.
    let evict = || {
        let is_proven =
            |entry: &&Entry| entry.unproven.load(Relaxed) <= entry.proven.load(Relaxed) / 8;
        ENTRIES.iter().find(is_proven).inspect(|entry| entry.block.store(block.start, Relaxed))
    };
    let entry = may_have_entry(block.start).then(|| ENTRIES.iter().find(take).or_else(evict));
    let Some(entry) = entry.flatten() else { return };
    let mapping = mapping_of(&block);
    let allowance = if LATEST_WAS_DENSE.load(Relaxed) { growth::budget().allowance() } else { 0 };
    let advised =
        mapping.start..mapping.end.min(mapping.start + allowance / RANGE_BYTES * RANGE_BYTES);
    let bytes =
        if transparent::make_huge(advised.clone()) { advised.end - advised.start } else { 0 };
    entry.end.store(block.end, Relaxed);
    entry.advised.store(bytes, Relaxed);
    entry.set_proof(0, bytes);
    entry.is_measured.store(false, Relaxed);
}

/// Call this before any block of the system allocator's is freed or resized.
#[inline(always)]
pub fn forget(block: usize, is_resizing: bool) {
    if may_have_entry(block) {
        forget_entry(block, is_resizing);
    }
}

#[inline(never)]
fn forget_entry(block: usize, is_resizing: bool) {
    let Some(entry) = ENTRIES.iter().find(|entry| entry.block.load(Relaxed) == block) else {
        return;
    };
    entry.measure();
    let whole = block..entry.end.load(Relaxed);
    if is_resizing && entry.advised.load(Relaxed) > 0 {
        // Only a mapping with the same advice throughout can be remapped.
        transparent::make_small(mapping_of(&whole));
    }
    entry.set_proof(0, 0);
    entry.block.store(0, Relaxed);
}
