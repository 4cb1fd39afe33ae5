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

/// Looks at a few words of one kernel page in the `length` bytes at `start`.
fn sample_is_touched(start: usize, length: usize) -> bool {
    // Scattered, so that a program's regular pattern cannot hide from it.
    let hash = (start / SLICE_BYTES).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let page = (start + ((hash * length) >> 32)) & !(KERNEL_PAGE - 1);
    // Small integers are zero in the upper half of a word, and round floats in the lower.
    [0x400, 0x92c, 0xe58, 0x274, 0x6b0, 0xbc8]
        .iter()
        .any(|offset| futex::is_nonzero(page + (offset + hash % 32 * 8) % KERNEL_PAGE))
}

/// A block with a mapping of its own.
pub fn of_mapping(mapping: Range<usize>) -> Density {
    let (mut density, part) = (Density::default(), mapping.end.saturating_sub(mapping.start) / 32);
    (0..32)
        .for_each(|index| density.add(part, sample_is_touched(mapping.start + index * part, part)));
    density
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
