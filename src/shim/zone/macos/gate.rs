//! The switch that every call looks at. It is off until the library's constructor has run.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static OPEN: AtomicBool = AtomicBool::new(false);

/// Whether the library has taken the place of the system's heap.
#[inline(always)]
pub fn is_open() -> bool {
    OPEN.load(Relaxed)
}

pub fn open() {
    OPEN.store(true, Relaxed);
}
