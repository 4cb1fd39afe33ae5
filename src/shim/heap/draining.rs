//! The shim's heap after fallback to the system allocator. It still counts against the process's
//! limit, so it is unmapped as it empties, and its gaps serve what the limit denies.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::request::MOST_SMALL_BYTES;
use super::start;
use crate::protocol::session::HeapState;
use crate::shim::memory::{pools, window};
use crate::shim::mimalloc;
use crate::shim::os::{futex, sys};

static FILLS_GAPS_FIRST: AtomicBool = AtomicBool::new(false);
/// A bit for each size class that mimalloc had no gap for. Finding that out is slow.
static MISSED: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn has_begun() -> bool {
    start::has_fallen_back() && start::has_run()
}

/// For when the shim holds much of the limit: its gaps then come before the room that is left.
pub fn fill_gaps_first() {
    FILLS_GAPS_FIRST.store(true, Relaxed);
}

/// Call this when the program has freed more.
pub fn unmap_free_memory() {
    // Strict mode allows no unmapping either.
    if window::refusal() != Some(HeapState::StrictSeccomp) {
        pools::unmap_free_pages();
    }
    MISSED.store(0, Relaxed);
}

/// Fails only if neither heap has room, even after unmapping what is free.
#[cold]
pub fn allocate(
    size: usize,
    from_system: impl Fn() -> *mut u8,
    from_own_heap: impl Fn() -> *mut u8,
) -> *mut u8 {
    let errno = sys::errno().get();
    let mut block = from_likely_gap(size, &from_own_heap);
    if block.is_null() {
        block = from_system();
    }
    if block.is_null() && fork_ends_soon() {
        block = from_own_heap();
    }
    if block.is_null() {
        unmap_free_memory();
        block = from_system();
    }
    if !block.is_null() {
        sys::errno().set(errno);
    }
    block
}

fn from_likely_gap(size: usize, from_own_heap: impl Fn() -> *mut u8) -> *mut u8 {
    if !FILLS_GAPS_FIRST.load(Relaxed) || size > MOST_SMALL_BYTES || start::is_held_off() {
        return null_mut();
    }
    let class = 1 << (mimalloc::size_class(size) % 64);
    if MISSED.load(Relaxed) & class != 0 {
        return null_mut();
    }
    let block = from_own_heap();
    if block.is_null() {
        MISSED.fetch_or(class, Relaxed);
    }
    block
}

/// Bounded, because the fork may be waiting for a lock that this thread holds.
fn fork_ends_soon() -> bool {
    (0..2000).take_while(|_| start::is_held_off()).for_each(|_| futex::pause());
    !start::is_held_off()
}
