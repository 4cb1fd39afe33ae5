//! Giving the arenas' free slices back to the kernel.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::{mapping, window};
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::arenas::{BitmapWord, claim_runs};
use crate::shim::mimalloc::layout::SLICE_BYTES;

/// Gives idle slices back to the kernel, in aligned units of `unit_bytes`, and returns whether there
/// were any. mimalloc's own purge falls back to single slices, which splits huge pages.
pub fn purge(mimalloc: Started, unit_bytes: usize) -> bool {
    let width = (unit_bytes / SLICE_BYTES).clamp(1, 64);
    let whole_units = |&BitmapWord { free, dirty, .. }: &BitmapWord| {
        let units = (0..64).step_by(width).map(|shift| usize::MAX >> (64 - width) << shift);
        units.filter(|unit| free & unit == *unit && dirty & unit != 0).sum()
    };
    claim_runs(mimalloc, whole_units).fold(false, |any, claim| {
        // SAFETY: the slices are free, and are marked clean only if the kernel has made them zeros.
        unsafe {
            let purged = mapping::discard(claim.range()).is_ok();
            if purged {
                claim.mark_clean();
            }
            claim.release();
            any || purged
        }
    })
}

/// Takes free slices out of use for good, and unmaps them.
pub fn unmap_free_slices(mimalloc: Started) {
    // Each hole splits a mapping, and a process may have 65,530.
    const MOST_HOLES: i32 = 16_384;
    static HOLES: AtomicI32 = AtomicI32::new(0);
    let affordable = |&BitmapWord { free, dirty, .. }: &BitmapWord| {
        // Whole words are too few to matter.
        let holes = |gone: usize| (gone & !(gone << 1)).count_ones() as i32 - i32::from(gone == !0);
        let gone = !free & !dirty;
        let more = holes(gone | free) - holes(gone);
        let fits = more <= 0 || HOLES.load(Relaxed) < MOST_HOLES;
        HOLES.fetch_add(if fits { more } else { 0 }, Relaxed);
        if fits { free } else { 0 }
    };
    for claim in claim_runs(mimalloc, affordable) {
        // SAFETY: the slices are free, and stay claimed unless they stay mapped.
        unsafe {
            match window::vacate(claim.range().start, claim.range().len()) {
                Ok(()) => claim.mark_clean(),
                Err(_) => claim.release(),
            }
        }
    }
}
