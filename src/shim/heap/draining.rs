//! mimalloc's heap after fallback to the system allocator. Its arenas still count against the
//! process's limit, so they are unmapped as they empty, and their gaps serve what the limit denies.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::start;
use crate::shim::memory;
use crate::shim::mimalloc::layout::SHARED_BLOCK_BYTES;
use crate::shim::mimalloc::{self, Started};
use crate::shim::os::{futex, sys};

static FILLS_GAPS_FIRST: AtomicBool = AtomicBool::new(false);
/// A bit for each size class that mimalloc had no gap for. Finding that out is slow.
static MISSED: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn mimalloc() -> Option<Started> {
    start::has_fallen_back().then(mimalloc::started).flatten()
}

/// For when mimalloc holds much of the limit: its gaps then come before the room that is left.
pub fn fill_gaps_first() {
    FILLS_GAPS_FIRST.store(true, Relaxed);
}

/// Call this when the program has freed more.
pub fn unmap_free_memory(mimalloc: Started) {
    memory::unmap_free_slices(mimalloc);
    MISSED.store(0, Relaxed);
}

/// Fails only if neither heap has room, even after unmapping what is free.
#[cold]
pub fn allocate(
    mimalloc: Started,
    size: usize,
    from_system: impl Fn() -> *mut u8,
    from_mimalloc: impl Fn() -> *mut u8,
) -> *mut u8 {
    let errno = sys::errno().get();
    let mut block = from_likely_gap(size, &from_mimalloc);
    if block.is_null() {
        block = from_system();
    }
    if block.is_null() && fork_ends_soon() {
        block = from_mimalloc();
    }
    if block.is_null() {
        memory::unmap_free_slices(mimalloc);
        block = from_system();
    }
    if !block.is_null() {
        sys::errno().set(errno);
    }
    block
}

fn from_likely_gap(size: usize, from_mimalloc: impl Fn() -> *mut u8) -> *mut u8 {
    if !FILLS_GAPS_FIRST.load(Relaxed) || size > SHARED_BLOCK_BYTES || start::is_held_off() {
        return null_mut();
    }
    let class = 1 << (mimalloc::size_class(size) % 64);
    if MISSED.load(Relaxed) & class != 0 {
        return null_mut();
    }
    let block = from_mimalloc();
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
