//! mimalloc's size classes: one for each 16 bytes up to 128, and then four for each doubling.
//!
//! src/build/adapter.rs adds class zero, for 2 KiB with a header. A page of the next class holds too few
//! of those to keep the memory promise.

use core::hint::select_unpredictable;

const CLASS_ZERO_BYTES: usize = 2048 + 128;

/// mimalloc's number for the class of a size that is rounded up to 16 bytes.
#[inline(always)]
pub fn size_class(size: usize) -> usize {
    let words = size.saturating_sub(1) / 8;
    let doubling = (words | 8).ilog2() as usize;
    let class = 4 * doubling + (words >> (doubling - 2)) % 4 - 3;
    let class = select_unpredictable((2048 / 8..CLASS_ZERO_BYTES / 8).contains(&words), 0, class);
    select_unpredictable(words < 8, (words | 1) + 1, class)
}

/// The largest size that has a smaller class than these blocks.
pub fn block_size_below(block_size: usize) -> usize {
    let last = block_size.saturating_sub(1);
    let below = last & !((1 << (last | 64).ilog2()) / 4 - 1);
    if below == 2048 && block_size > CLASS_ZERO_BYTES { CLASS_ZERO_BYTES } else { below }
}
