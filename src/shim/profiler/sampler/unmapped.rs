//! Ranges that were unmapped while the sampler's lock was taken, kept for its next holder.
//! They only remove entries from the list of mappings, so their order does not matter.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// An end, which claims the place, and a length, which shows that it is ready.
#[unsafe(link_section = ".bss.tables")]
static RANGES: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; _];
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// The range is not empty. `added` runs before [`has_any`] shows it. False if there is no room.
pub fn add(range: &Range<usize>, added: impl FnOnce()) -> bool {
    let claim =
        |[end, _]: &&[AtomicUsize; 2]| end.compare_exchange(0, range.end, Acquire, Relaxed).is_ok();
    let Some([_, length]) = RANGES.iter().find(claim) else { return false };
    length.store(range.len(), SeqCst);
    added();
    HAS_ANY.store(true, SeqCst);
    true
}

#[inline(always)]
pub fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

/// Only the holder of the sampler's lock may call this. `begun` runs before the first range is read.
pub fn drain(begun: impl FnOnce(), mut take: impl FnMut(Range<usize>)) {
    if !HAS_ANY.swap(false, SeqCst) {
        return;
    }
    begun();
    for [end, length] in RANGES.iter().filter(|[_, length]| length.load(SeqCst) != 0) {
        let bytes = length.swap(0, Acquire);
        let end = end.swap(0, Release);
        take(end.saturating_sub(bytes)..end);
    }
}
