//! Measuring how much of its blocks a program really touches.
//!
//! On a huge page the kernel cannot tell, but untouched memory is still zero. The kernel does the
//! reading, because the program may have protected a block. Memory that was filled with zeros passes
//! for untouched, which costs only speed.

use core::ops::Range;

use super::policy::huge_pages::Density;
use super::ranges::{RANGE_BYTES, RANGE_SLICES};
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::arenas::BitmapWord;
use crate::shim::mimalloc::layout::{MEDIUM_PAGE_BYTES, SLICE_BYTES};
use crate::shim::os::futex;

const KERNEL_PAGE: usize = 4096;

/// A few words in one kernel page of the `length` bytes at `start`, which is aligned to such a page.
fn sampled_words(start: usize, length: usize) -> [usize; 6] {
    // Scattered, so that a program's regular pattern cannot hide from it.
    let hash = (start / KERNEL_PAGE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let page = start + ((hash * (length / KERNEL_PAGE)) >> 24) * KERNEL_PAGE;
    // Small integers are zero in the upper half of a word, and round floats in the lower.
    [0x400, 0x92c, 0xe58, 0x274, 0x6b0, 0xbc8]
        .map(|offset| page + (offset + hash % 32 * 8) % KERNEL_PAGE)
}

fn sample_is_touched(start: usize, length: usize) -> bool {
    sampled_words(start, length).into_iter().any(futex::is_nonzero)
}

/// The start and length of `count` equal parts, in whole kernel pages.
fn parts(span: Range<usize>, count: usize) -> impl Iterator<Item = (usize, usize)> {
    let start = span.start.next_multiple_of(KERNEL_PAGE);
    let length = (span.end.saturating_sub(start) / count.max(1)) & !(KERNEL_PAGE - 1);
    (0..count).filter(move |_| length > 0).map(move |index| (start + index * length, length))
}

/// One block, from `count` samples.
pub fn of_span(span: Range<usize>, count: usize) -> Density {
    let mut density = Density::default();
    parts(span, count)
        .for_each(|(start, length)| density.add(length, sample_is_touched(start, length)));
    density
}

/// Whether the program has written to the start of a block that has a page to itself.
pub fn is_begun(page_start: usize) -> bool {
    // mimalloc may shift the block by a few cache lines.
    (page_start..page_start + 1024).step_by(64).any(futex::is_nonzero)
}

/// Makes used memory look untouched to [`of_span`].
///
/// # Safety
/// The memory is the caller's, and its contents do not matter.
pub unsafe fn erase_samples(span: Range<usize>, count: usize) {
    for word in parts(span, count).flat_map(|(start, length)| sampled_words(start, length)) {
        // SAFETY: the word is aligned and lies in the span. Reading first leaves an untouched page so.
        unsafe {
            if (word as *const u32).read_volatile() != 0 {
                (word as *mut u32).write(0);
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct RangeDensity {
    pub all: Density,
    /// The part that is in blocks with a page each.
    pub large: Density,
}

/// The blocks that have been handed out in one range, apart from the new page at `skipped`.
pub fn of_range(mimalloc: Started, start: usize, skipped: &Range<usize>) -> RangeDensity {
    let mut density = RangeDensity::default();
    let Some(word) = BitmapWord::at(mimalloc, start) else { return density };
    let first = (start & !(RANGE_BYTES - 1)).wrapping_sub(word.address()) / SLICE_BYTES % 64;
    for slice in (first..first + RANGE_SLICES).filter(|slice| word.taken() >> (slice % 64) & 1 != 0)
    {
        let address = word.address() + slice * SLICE_BYTES;
        if skipped.contains(&address) {
            continue;
        }
        let medium =
            || word.page(slice & !7).filter(|page| page.shared_bytes() == Some(MEDIUM_PAGE_BYTES));
        let shared = word.page(slice).filter(|page| page.shared_bytes().is_some()).or_else(medium);
        // What lies past the blocks of a page that is still being filled comes under the threads' budget.
        let length = shared.map_or(SLICE_BYTES, |page| {
            let end = page.start()
                + page.blocks_touched().saturating_mul(page.block_size()).min(MEDIUM_PAGE_BYTES);
            end.saturating_sub(address).min(SLICE_BYTES)
        });
        // Listing such blocks writes to every kernel page, as glibc's headers do.
        let is_touched = shared.is_some_and(|page| page.block_size() <= KERNEL_PAGE)
            || length == 0
            || sample_is_touched(address, length);
        density.all.add(length, is_touched);
        if shared.is_none() {
            density.large.add(length, is_touched);
        }
    }
    density
}
