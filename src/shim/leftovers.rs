//! What mimalloc still holds once it has stood aside. A limit counts that memory against the
//! program, and glibc cannot use it, so it is unmapped as it becomes free and lent out until then.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::mimalloc::layout::SHARED_BLOCK_BYTES;
use super::mimalloc::{self, Started, arenas};
use super::{start, sys};

static LENDS_FIRST: AtomicBool = AtomicBool::new(false);
/// A bit for each size class that mimalloc had no gap for. Finding that out is slow.
static MISSED: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn exist() -> Option<Started> {
    start::has_stood_aside().then(mimalloc::started).flatten()
}

/// For when mimalloc holds much of the limit: its gaps then come before the room that is left.
pub fn lend_first() {
    LENDS_FIRST.store(true, Relaxed);
}

/// Call this when the program has freed more.
pub fn review(mimalloc: Started) {
    arenas::unmap_free_slices(mimalloc);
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
        arenas::unmap_free_slices(mimalloc);
        block = from_system();
    }
    if !block.is_null() {
        sys::errno().set(errno);
    }
    block
}

fn from_likely_gap(size: usize, from_mimalloc: impl Fn() -> *mut u8) -> *mut u8 {
    if !LENDS_FIRST.load(Relaxed) || size > SHARED_BLOCK_BYTES || start::is_held_off() {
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
    (0..2000).take_while(|_| start::is_held_off()).for_each(|_| sys::pause());
    !start::is_held_off()
}
