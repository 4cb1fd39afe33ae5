//! The one comparison in front of each fast path. A closed gate sends every call the long way,
//! which is how counting and the zone model cost nothing while they are off.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use crate::shim::memory::window;
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::session;

static SIZE_LIMIT: AtomicUsize = AtomicUsize::new(0);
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
    window::admits(block)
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
    window::divert();
}

/// Call this at load, before mimalloc starts.
pub fn start_counting() {
    session::set_counting(true);
    divert_frees(FreeRoute::Counters);
}

pub fn open() {
    if !session::is_counting() {
        SIZE_LIMIT.store(SMALL_BYTES + 1, Relaxed);
    }
}

pub fn close_to_allocations() {
    SIZE_LIMIT.store(0, Relaxed);
}
