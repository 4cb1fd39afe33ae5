//! The one comparison in front of each fast path. A closed gate sends every call the long way,
//! which is how counting and the zone model cost nothing while they are off.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::mimalloc::layout::SMALL_BYTES;
use super::window;

static SIZE_LIMIT: AtomicUsize = AtomicUsize::new(0);
static WINDOW_EXTENT: AtomicUsize = AtomicUsize::new(0);
static COUNTING: AtomicBool = AtomicBool::new(false);
static FREE_ROUTE: AtomicU8 = AtomicU8::new(FreeRoute::Heap as u8);

/// Where a block goes that the gate does not admit. A later route includes the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FreeRoute {
    Heap,
    Counters,
    ZoneModel,
}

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

#[inline(always)]
pub fn free_route() -> FreeRoute {
    match FREE_ROUTE.load(Relaxed) {
        0 => FreeRoute::Heap,
        1 => FreeRoute::Counters,
        _ => FreeRoute::ZoneModel,
    }
}

/// Call this at load, before mimalloc starts.
pub fn divert_frees(route: FreeRoute) {
    FREE_ROUTE.fetch_max(route as u8, Relaxed);
}

/// Call this at load, before mimalloc starts.
pub fn start_counting() {
    COUNTING.store(true, Relaxed);
    divert_frees(FreeRoute::Counters);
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
    if free_route() == FreeRoute::Heap {
        WINDOW_EXTENT.fetch_max(window::extent(), Relaxed);
    }
}
