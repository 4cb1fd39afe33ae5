//! The one comparison in front of each fast path. A closed gate sends every call the long way,
//! which is how counting, tracking and the zone model cost nothing while they are off.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use crate::shim::memory::manager;
use crate::shim::memory::window;
pub use crate::shim::memory::window::FastPath;
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::session;

/// One more than the largest size that each fast path serves.
static SIZE_LIMITS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// The same for calls that are tracked.
static TRACKED_SIZE_LIMIT: AtomicUsize = AtomicUsize::new(0);
static FALLEN_BACK: AtomicBool = AtomicBool::new(false);
static FREE_ROUTE: AtomicU8 = AtomicU8::new(FreeRoute::Heap as u8);

/// Where a block goes that the gate does not admit. A later route includes the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FreeRoute {
    Heap,
    Counters,
    ZoneModel,
}

#[inline(always)]
pub fn admits_size(path: FastPath, size: usize) -> bool {
    size < SIZE_LIMITS[path as usize].load(Relaxed)
}

#[inline(always)]
pub fn admits_tracked_size(size: usize) -> bool {
    size < TRACKED_SIZE_LIMIT.load(Relaxed)
}

#[inline(always)]
pub fn admits_block(path: FastPath, block: *mut u8) -> bool {
    window::admits(path, block)
}

#[inline(always)]
pub fn routes_frees_to(route: FreeRoute) -> bool {
    FREE_ROUTE.load(Relaxed) == route as u8
}

/// Call this at load, before mimalloc starts.
pub fn divert_frees(route: FreeRoute) {
    FREE_ROUTE.fetch_max(route as u8, Relaxed);
}

/// Call this at load, before mimalloc starts.
pub fn start_counting() {
    session::set_counting(true);
    divert_frees(FreeRoute::Counters);
}

/// Call this once, before any other thread can use mimalloc.
pub fn open() {
    TRACKED_SIZE_LIMIT.store(SMALL_BYTES + 1, SeqCst);
    set_open(true);
}

fn set_open(open: bool) {
    let path = if session::is_counting() { FastPath::Counted } else { FastPath::Plain };
    window::set_open(path, open && !routes_frees_to(FreeRoute::ZoneModel));
    SIZE_LIMITS[path as usize].store(if open { SMALL_BYTES + 1 } else { 0 }, SeqCst);
    if FALLEN_BACK.load(SeqCst) {
        close_to_allocations();
    }
}

/// For good.
pub fn close_to_allocations() {
    FALLEN_BACK.store(true, SeqCst);
    SIZE_LIMITS.iter().chain([&TRACKED_SIZE_LIMIT]).for_each(|limit| limit.store(0, SeqCst));
}

pub struct Gate;

// SAFETY: every use of a thread's heap outside a `Call` is behind `admits_size` or `admits_block`,
// apart from the zone model's.
unsafe impl manager::Gate for Gate {
    fn can_track() -> bool {
        !routes_frees_to(FreeRoute::ZoneModel)
    }

    fn set_tracking(is_tracking: bool) {
        set_open(!is_tracking);
    }
}
