//! The two switches that every call looks at. Both are off until the library's constructor has run.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static OPEN: AtomicBool = AtomicBool::new(false);
static COUNTING: AtomicBool = AtomicBool::new(false);

/// Whether the library has taken the place of the system's heap.
#[inline(always)]
pub fn is_open() -> bool {
    OPEN.load(Relaxed)
}

pub fn open() {
    OPEN.store(true, Relaxed);
}

#[inline(always)]
pub fn is_counting() -> bool {
    COUNTING.load(Relaxed)
}

pub fn start_counting() {
    COUNTING.store(true, Relaxed);
}

pub fn stop_counting() {
    COUNTING.store(false, Relaxed);
}
