//! The one comparison in front of each fast path. A closed gate sends every call the long way,
//! which is how counting and the zone model cost nothing while they are off.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use crate::shim::memory::window;
pub use crate::shim::memory::window::FastPath;
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::session;

/// Whether mimalloc has started.
static IS_OPEN: AtomicBool = AtomicBool::new(false);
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
fn size_limits() -> &'static [AtomicUsize; 2] {
    &session::MAILBOX.switches.size_limits
}

#[inline(always)]
pub fn admits_size(path: FastPath, size: usize) -> bool {
    size < size_limits()[path as usize].load(Relaxed)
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

/// Starts or stops counting while the program runs. Call this while the start of mimalloc is held off.
pub fn set_counting(counting: bool) {
    session::set_counting(counting);
    if !routes_frees_to(FreeRoute::ZoneModel) {
        let route = if counting { FreeRoute::Counters } else { FreeRoute::Heap };
        FREE_ROUTE.store(route as u8, SeqCst);
    }
    set_open(IS_OPEN.load(SeqCst));
}

/// Call this once, as mimalloc starts.
pub fn open() {
    set_open(true);
}

fn set_open(open: bool) {
    IS_OPEN.store(open, SeqCst);
    // A runner can switch counting on at any moment, so the path that is not in use closes too.
    let is_counting = session::is_counting();
    for (path, is_used) in [(FastPath::Plain, !is_counting), (FastPath::Counted, is_counting)] {
        let open = open && is_used;
        window::set_open(path, open && !routes_frees_to(FreeRoute::ZoneModel));
        size_limits()[path as usize].store(if open { SMALL_BYTES + 1 } else { 0 }, SeqCst);
    }
    if FALLEN_BACK.load(SeqCst) {
        close_to_allocations();
    }
}

/// For good.
pub fn close_to_allocations() {
    FALLEN_BACK.store(true, SeqCst);
    size_limits().iter().for_each(|limit| limit.store(0, SeqCst));
}
