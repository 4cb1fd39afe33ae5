//! Large blocks that take over memory which is resident already.
//!
//! That is free of page faults, but a barely used block would keep it all for as long as it lives.
//! So now and then one is marked and watched. If it lasts and stays untouched, the next ones are
//! discarded first, until one turns out dense or short-lived.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::policy::MIB;
use super::{density, mapping};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::os::{sandbox, sys};

const BYTES_BETWEEN_SAMPLES: usize = 8 * MIB;
const SAMPLES: usize = 8;

/// The block that is being watched; zero once it has been freed.
static WATCHED: AtomicUsize = AtomicUsize::new(0);
static WATCHED_END: AtomicUsize = AtomicUsize::new(0);
static REUSED_SINCE: AtomicUsize = AtomicUsize::new(0);
static DISCARDS: AtomicBool = AtomicBool::new(false);

/// # Safety
/// The block is the caller's, and its contents do not matter.
pub unsafe fn prepare(block: Range<usize>) {
    let pages = block.start.next_multiple_of(sys::page_size())..block.end & !(sys::page_size() - 1);
    let is_sample =
        REUSED_SINCE.fetch_add(block.end - block.start, Relaxed) >= BYTES_BETWEEN_SAMPLES;
    if is_sample {
        REUSED_SINCE.store(block.end - block.start, Relaxed);
        let watched = WATCHED.swap(pages.start, Relaxed)..WATCHED_END.swap(pages.end, Relaxed);
        let measure = || sandbox::unless_filtered(|| density::of_span(watched.clone(), SAMPLES));
        let found = (watched.start != 0).then(measure).flatten();
        DISCARDS.store(found.is_some_and(|it| 2 * it.touched < it.sampled), Relaxed);
    }
    // SAFETY: passed on to the caller.
    unsafe {
        if !(DISCARDS.load(Relaxed) && mapping::discard(pages.clone()).is_ok()) && is_sample {
            density::erase_samples(pages, SAMPLES);
        }
    }
}

#[inline(always)]
pub fn note_released(page_start: usize) {
    if WATCHED.load(Relaxed) / SLICE_BYTES == page_start / SLICE_BYTES {
        WATCHED.store(0, Relaxed);
        DISCARDS.store(false, Relaxed);
    }
}
