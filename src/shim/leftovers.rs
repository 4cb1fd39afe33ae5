//! What mimalloc still holds once it has stood aside. A limit counts that memory against the
//! program, and glibc cannot use it, so it is unmapped as it becomes free and lent out until then.

use core::ptr::null_mut;

use super::mimalloc::{self, Started, arenas};
use super::{start, sys};

#[inline(always)]
pub fn exist() -> Option<Started> {
    start::has_stood_aside().then(mimalloc::started).flatten()
}

/// Asks the system's heap, then mimalloc, and then the system's heap again after making room.
#[cold]
pub fn allocate(
    mimalloc: Started,
    from_system: impl Fn() -> *mut u8,
    from_mimalloc: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let errno = sys::errno().get();
    let mut block = from_system();
    if block.is_null() {
        block = if start::is_held_off() { null_mut() } else { from_mimalloc() };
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
