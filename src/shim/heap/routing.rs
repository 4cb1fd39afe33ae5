//! Routing: which heap serves each request, and which gets each block back.

use core::ptr::null_mut;

use super::request::Request;
use super::system::{self, OWN_MAPPING_BYTES};
use super::{draining, start};
use crate::shim::memory::{self, purge, window};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::{Page, take_recycled_block};
use crate::shim::mimalloc::{self, Started};
use crate::shim::os::thread;

#[inline(always)]
pub fn allocate(size: usize, request: Request) -> *mut u8 {
    let block = from_mimalloc(size, request);
    if block.is_null() { from_system(size, request) } else { block }
}

#[inline(always)]
pub(super) fn from_mimalloc(size: usize, request: Request) -> *mut u8 {
    let Some(mimalloc) = start::mimalloc_for(size) else { return null_mut() };
    if size >= OWN_MAPPING_BYTES && !memory::pool_serves(size) {
        return null_mut();
    }
    ask_mimalloc(mimalloc, size, request)
}

#[inline(always)]
pub(super) fn ask_mimalloc(mimalloc: Started, size: usize, request: Request) -> *mut u8 {
    let block = match request {
        Request::Plain => mimalloc.allocate(size),
        Request::Zeroed => mimalloc.allocate_zeroed(size),
        Request::Memalign(alignment)
        | Request::AlignedAlloc(alignment)
        | Request::PosixMemalign(alignment) => {
            // Past one slice, mimalloc spends a slice or a mapping on the alignment alone.
            if !alignment.is_power_of_two() || alignment > SLICE_BYTES {
                return null_mut();
            }
            mimalloc.allocate_aligned(size, alignment)
        }
    };
    if !block.is_null() {
        // SAFETY: mimalloc has just handed it out.
        unsafe { memory::note_block(block, matches!(request, Request::Zeroed)) };
    }
    block
}

#[inline(never)]
pub(super) fn from_system(size: usize, request: Request) -> *mut u8 {
    if let Some(mimalloc) = draining::mimalloc() {
        let from_mimalloc = || ask_mimalloc(mimalloc, size, request);
        return draining::allocate(
            mimalloc,
            size,
            || system::allocate(size, request),
            from_mimalloc,
        );
    }
    system::allocate(size, request)
}

/// # Safety
/// `block` is null or live, and is not used again.
#[inline(always)]
pub unsafe fn free(block: *mut u8) {
    // SAFETY: the window holds only mimalloc's blocks.
    unsafe {
        if window::contains(block) { free_own(block, Page::of(block)) } else { free_foreign(block) }
    }
}

/// # Safety
/// `block` is live, in `page`, and not used again.
#[inline(always)]
pub unsafe fn free_own(block: *mut u8, page: Page) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !page.put_block(block) {
            free_in_mimalloc(block, page);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_in_mimalloc(block: *mut u8, page: Page) {
    // SAFETY: as for `free_own`.
    if unsafe { page.put_last_block(block) } {
        return;
    }
    // The last block of a page frees a slice at least.
    let freed = page.block_size().max(if page.blocks_in_use() == 1 { SLICE_BYTES } else { 0 });
    let check_is_due = purge::note_freed(freed);
    // SAFETY: as for `free_own`.
    unsafe { if check_is_due { free_and_check(block) } else { mimalloc::free(block) } }
}

#[cold]
#[inline(never)]
unsafe fn free_and_check(block: *mut u8) {
    // SAFETY: as for `free_own`.
    unsafe { mimalloc::free(block) };
    check_for_purge();
}

pub(super) fn check_for_purge() {
    let Some(mimalloc) = mimalloc::started() else { return };
    if start::has_fallen_back() {
        draining::unmap_free_memory(mimalloc);
    }
    purge::check(mimalloc);
}

#[inline(always)]
unsafe fn free_foreign(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: as for `free`.
        unsafe { system::free(block) }
    }
}

/// # Safety
/// `block` is null or live.
#[inline(always)]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    // SAFETY: the window holds only mimalloc's blocks, and any other is the system allocator's.
    unsafe {
        if window::contains(block) {
            mimalloc::usable_size(block, Page::of(block))
        } else {
            system::usable_size(block)
        }
    }
}

/// # Safety
/// [`take_block`] has just found nothing for this size.
#[inline(never)]
pub unsafe extern "C" fn refill(size: usize) -> *mut u8 {
    let refills = &thread::state().refills;
    refills.set(refills.get().wrapping_add(1));
    // mimalloc does its housekeeping in its slow path, so that still gets every eighth turn.
    if !refills.get().is_multiple_of(8)
        // SAFETY: passed on to the caller.
        && let Some(block) = unsafe { take_recycled_block(size) }
    {
        return block;
    }
    allocate_plain(size)
}

#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    allocate(size, Request::Plain)
}
