//! Unmapping free slices, for a process whose limits count all that is mapped.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::window;
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::arenas::{BitmapWord, bitmap_words};

/// Takes free slices out of use for good, and unmaps them.
pub fn unmap_free_slices(mimalloc: Started) {
    // Each gap splits a mapping, and a process may have 65,530.
    const MOST_GAPS: i32 = 16_384;
    static GAPS: AtomicI32 = AtomicI32::new(0);
    let affordable = |BitmapWord { free, dirty, .. }| {
        // Whole words are too few to matter.
        let gaps = |gone: usize| (gone & !(gone << 1)).count_ones() as i32 - i32::from(gone == !0);
        let gone = !free & !dirty;
        let more = gaps(gone | free) - gaps(gone);
        let fits = more <= 0 || GAPS.load(Relaxed) < MOST_GAPS;
        GAPS.fetch_add(if fits { more } else { 0 }, Relaxed);
        if fits { free } else { 0 }
    };
    for claim in bitmap_words(mimalloc, 0).flat_map(|word| word.claim_runs(affordable(word))) {
        // SAFETY: the slices are free, and stay claimed unless they stay mapped.
        unsafe {
            match window::vacate(claim.range().start, claim.range().len()) {
                Ok(()) => claim.mark_clean(),
                Err(_) => claim.release(),
            }
        }
    }
}
