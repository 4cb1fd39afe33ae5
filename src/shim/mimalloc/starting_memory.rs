//! Memory that is mapped before mimalloc starts, because it aborts if a mapping fails then.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::layout::SLICE_BYTES;
use crate::shim::os::sys;

/// Enough for mimalloc's records and the root of its page map.
const STARTING_BYTES: usize = 5 << 20;

static STARTING_NEXT: AtomicUsize = AtomicUsize::new(0);
static STARTING_END: AtomicUsize = AtomicUsize::new(0);

/// Runs `start`, which gets the range that [`take`] serves meanwhile.
pub fn provide(start: impl FnOnce(Range<usize>)) -> Option<()> {
    let memory =
        sys::map(0, STARTING_BYTES, sys::READ_WRITE, sys::ANONYMOUS | libc::MAP_NORESERVE).ok()?;
    STARTING_NEXT.store(memory, Relaxed);
    STARTING_END.store(memory + STARTING_BYTES, Relaxed);
    start(memory..memory + STARTING_BYTES);
    let spare =
        STARTING_NEXT.load(Relaxed).next_multiple_of(SLICE_BYTES)..STARTING_END.swap(0, Relaxed);
    // SAFETY: that part was never handed out.
    let _ = unsafe { sys::unmap(spare.start, spare.len()) };
    Some(())
}

pub fn take(length: usize) -> Option<usize> {
    let address = STARTING_NEXT.load(Relaxed).next_multiple_of(SLICE_BYTES);
    let end = address.checked_add(length).filter(|&end| end <= STARTING_END.load(Relaxed))?;
    STARTING_NEXT.store(end, Relaxed);
    Some(address)
}
