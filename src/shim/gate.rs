//! The one comparison in front of each fast path. A closed gate sends every call the long way,
//! which is how counting costs nothing while it is off.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::mimalloc::layout::SMALL_BYTES;
use super::window;

static SIZE_LIMIT: AtomicUsize = AtomicUsize::new(0);
static WINDOW_EXTENT: AtomicUsize = AtomicUsize::new(0);
static COUNTING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn admits_size(size: usize) -> bool {
    size < SIZE_LIMIT.load(Relaxed)
}

#[inline(always)]
pub fn admits_block(block: *mut u8) -> bool {
    window::offset_of(block as usize) < WINDOW_EXTENT.load(Relaxed)
}

#[inline(always)]
pub fn is_counting() -> bool {
    COUNTING.load(Relaxed)
}

/// Call this at load, before mimalloc starts.
pub fn start_counting() {
    COUNTING.store(true, Relaxed);
}

pub fn open() {
    if !is_counting() {
        SIZE_LIMIT.store(SMALL_BYTES + 1, Relaxed);
    }
}

pub fn close_to_allocations() {
    SIZE_LIMIT.store(0, Relaxed);
}

/// Follows the window as it grows.
pub fn admit_window() {
    if !is_counting() {
        WINDOW_EXTENT.fetch_max(window::extent(), Relaxed);
    }
}
