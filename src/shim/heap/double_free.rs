//! Aborting, as glibc does, when a block is freed twice in a row.
//!
//! Every list of free blocks grows at its head, so that is where the second `free` looks. A live
//! block is on no list, so a correct program is never accused.

use crate::shim::memory::threads;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::{text, thread};

/// Tries a way of freeing that makes no check, unless the block needs [`checked_free`].
#[inline(always)]
pub fn unless_repeated(block: *mut u8, free: impl FnOnce() -> bool) -> bool {
    let latest = &thread::state().latest_freed;
    let is_freed = latest.get() != block.addr() && free();
    if is_freed {
        latest.set(block.addr());
    }
    is_freed
}

/// Whether the block heads a list of its page's, or one in the calling thread's cache.
#[inline(always)]
pub fn shows_as_free(block: *mut u8, page: Page) -> bool {
    page.shows_as_free(block) || threads::has_cached(block, page.block_size())
}

/// # Safety
/// `block` is live, in `page`, and not used again. No other thread is using this thread's heap.
#[inline(always)]
pub unsafe fn checked_free(block: *mut u8, page: Page) {
    let is_repeated = thread::state().latest_freed.replace(block.addr()) == block.addr();
    // SAFETY: passed on to the caller.
    unsafe {
        if shows_as_free(block, page)
            || is_repeated && ThreadHeap::current().is_some_and(|it| it.has_batched(block))
        {
            abort(block);
        }
        page.free(block);
    }
}

#[cold]
#[inline(never)]
pub fn abort(block: *mut u8) -> ! {
    text::warn(format_args!("free(): double free detected at {block:p}"));
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}
