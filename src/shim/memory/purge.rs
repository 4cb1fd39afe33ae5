//! Giving the arenas' free slices back to the kernel.

use core::ops::Range;

use super::policy::purge::Idle;
use super::ranges::{self, EMPTY, HUGE, LOCKED, POOL, PREFAULTED, RANGE_BYTES, RANGE_SLICES};
use super::{advice, mapping};
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::arenas::{self, BitmapWord, Claim};
use crate::shim::mimalloc::layout::{PAGE_RECORD_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;
use crate::shim::session::record;

/// The free slices of one bitmap word that are still resident.
#[derive(Default)]
struct IdleSlices {
    /// All the slices of ranges that hold nothing.
    whole_ranges: usize,
    whole: usize,
    partial: usize,
}

fn bytes(slices: usize) -> usize {
    slices.count_ones() as usize * SLICE_BYTES
}

/// Ranges that were faulted in ahead count only `with_prefaulted`, since a growing heap needs them.
fn idle_slices(word: BitmapWord, with_prefaulted: bool) -> IdleSlices {
    let mut idle = IdleSlices::default();
    for first in [0, RANGE_SLICES].into_iter().filter(|_| word.free != 0) {
        let all = (u32::MAX as usize) << first;
        let flags =
            ranges::at(word.address() + first * SLICE_BYTES).map_or(POOL, |state| state.flags());
        let is_prefaulted = with_prefaulted && flags & PREFAULTED != 0;
        if flags & (POOL | LOCKED) != 0
            || (flags & EMPTY != 0 && word.dirty & all == 0 && !is_prefaulted)
        {
            continue;
        }
        let resident = word.free & if flags & HUGE != 0 { all } else { word.dirty & all };
        if word.free & all == all {
            idle.whole_ranges |= all;
            idle.whole |= resident;
        } else {
            idle.partial |= resident;
        }
    }
    idle
}

pub fn measure(mimalloc: Started, with_prefaulted: bool) -> Idle {
    let words = arenas::bitmap_words(mimalloc, 0).map(|word| idle_slices(word, with_prefaulted));
    words.fold(Idle::default(), |sum, idle| Idle {
        whole: sum.whole + bytes(idle.whole),
        partial: sum.partial + bytes(idle.partial),
    })
}

/// Gives back about `excess` of what is `idle`, and returns how much that came to. It keeps the
/// lowest addresses, which mimalloc reuses first. At most `most_splits` words lose partial ranges.
pub fn purge(
    mimalloc: Started,
    idle: Idle,
    excess: Idle,
    with_prefaulted: bool,
    mut most_splits: usize,
) -> usize {
    let mut kept = Idle {
        whole: idle.whole.saturating_sub(excess.whole),
        partial: idle.partial.saturating_sub(excess.partial),
    };
    let keeps = |kept: &mut usize, slices| {
        kept.checked_sub(bytes(slices).max(1)).inspect(|&left| *kept = left).is_some()
    };
    let mut purged = 0;
    for word in arenas::bitmap_words(mimalloc, 0) {
        let slices = idle_slices(word, with_prefaulted);
        if slices.whole_ranges != 0 && !keeps(&mut kept.whole, slices.whole) {
            purged += bytes(slices.whole & discard_runs(word, slices.whole_ranges, true));
        }
        if slices.partial != 0
            && excess.partial != 0
            && most_splits != 0
            && !keeps(&mut kept.partial, slices.partial)
        {
            most_splits -= 1;
            purged += bytes(discard_runs(word, slices.partial, false));
        }
    }
    record::returned(purged);
    purged
}

/// Returns the slices that went back.
fn discard_runs(word: BitmapWord, slices: usize, is_whole: bool) -> usize {
    let (mut discarded, mut refused) = (0, 0);
    for claim in word.claim_runs(slices) {
        let run = mask(word, claim.range());
        *if discard(claim, is_whole) { &mut discarded } else { &mut refused } |= run;
    }
    // The kernel stops at a locked page, which a program may well have left in a freed block.
    for slice in (0..64).map(|slice| 1 << slice).filter(|slice| refused & slice != 0) {
        discarded |=
            if word.claim_runs(slice).any(|claim| discard(claim, false)) { slice } else { 0 };
    }
    for first in
        [0, RANGE_SLICES].into_iter().filter(|first| ((refused & !discarded) >> first) as u32 != 0)
    {
        ranges::at(word.address() + first * SLICE_BYTES).inspect(|state| _ = state.set(LOCKED));
    }
    discarded
}

fn mask(word: BitmapWord, span: Range<usize>) -> usize {
    let above = |address: usize| {
        usize::MAX.unbounded_shl(((address - word.address()) / SLICE_BYTES) as u32)
    };
    above(span.start) & !above(span.end)
}

fn discard(claim: Claim, is_whole: bool) -> bool {
    let span = claim.range();
    // SAFETY: the slices are free, and are marked clean only if the kernel has made them zeros.
    // Whole ranges are not the pool's, and need no splitting.
    unsafe {
        let result = if is_whole {
            sys::discard(span.start, span.len())
        } else {
            mapping::discard(span.clone())
        };
        if result.is_ok() {
            claim.mark_clean();
            if is_whole {
                advice::mark_empty(span.clone());
                // A range's page records fill one small page, and nothing needs them until it is used again.
                if sys::page_size() == RANGE_SLICES * PAGE_RECORD_BYTES {
                    let _ = mapping::discard(Page::records_of(span));
                }
            }
        }
        claim.release();
        result.is_ok()
    }
}

const _: () = assert!(2 * RANGE_BYTES == arenas::WORD_BYTES);
