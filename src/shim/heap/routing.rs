//! Routing: which heap serves each request, and which gets each block back.

use core::ptr::null_mut;

use super::call::{catch_up, with_thread_heap};
use super::contents::{self, LARGE_BYTES};
use super::request::Request;
use super::system::{self, OWN_MAPPING_BYTES};
use super::{double_free, draining, gate, start};
use crate::shim::memory::mapped_blocks::Origin;
use crate::shim::memory::threads::{self, Call};
use crate::shim::memory::{self, deferred, reuse, window};
use crate::shim::mimalloc::layout::{SHARED_BLOCK_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::page::{Page, Put, take_block, take_recycled_block};
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::mimalloc::{self, Started};
use crate::shim::os::thread;

#[inline(always)]
pub fn allocate(size: usize, request: Request) -> *mut u8 {
    let block = from_mimalloc(size, request);
    if block.is_null() { from_system(size, request, Origin::New) } else { block }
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
    match request {
        Request::Plain if size < LARGE_BYTES => take_slowly(|| mimalloc.allocate(size)),
        Request::Plain => prepare_large(take_slowly(|| mimalloc.allocate(size)), size),
        Request::Zeroed if size < LARGE_BYTES => take_slowly(|| mimalloc.allocate_zeroed(size)),
        Request::Zeroed => allocate_large_zeroed(mimalloc, size),
        Request::Memalign(alignment)
        | Request::AlignedAlloc(alignment)
        | Request::PosixMemalign(alignment) => allocate_aligned(mimalloc, size, alignment),
    }
}

#[inline(always)]
fn take_slowly(allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    with_thread_heap(|| {
        let block = allocate();
        if block.is_null() {
            return (block, false);
        }
        // SAFETY: mimalloc has just handed it out, inside a call.
        let page = unsafe {
            let page = Page::of(block);
            if page.has_unlisted_blocks() {
                memory::relist(page);
            }
            page
        };
        (block, threads::note_allocated(shared_size(page)))
    })
    .unwrap_or(null_mut())
}

#[inline(always)]
fn shared_size(page: Page) -> usize {
    Some(page.block_size()).filter(|&size| size <= SHARED_BLOCK_BYTES).unwrap_or(0)
}

#[inline(never)]
fn prepare_large(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the block is new, and at least that long.
    unsafe {
        if !block.is_null() && !Page::of(block).was_zero() {
            reuse::prepare(block.addr()..block.addr() + size);
        }
    }
    block
}

#[inline(never)]
fn allocate_large_zeroed(mimalloc: Started, size: usize) -> *mut u8 {
    let is_zeroing = &thread::state().memory.is_zeroing;
    is_zeroing.set(true);
    let block = take_slowly(|| mimalloc.allocate(size));
    is_zeroing.set(false);
    // SAFETY: the block is new, and as long as its page says.
    unsafe {
        if !block.is_null() && !Page::of(block).was_zero() {
            contents::zero(block, Page::of(block).block_size());
        }
    }
    block
}

#[inline(never)]
fn allocate_aligned(mimalloc: Started, size: usize, alignment: usize) -> *mut u8 {
    // Past one slice, mimalloc spends a slice or a mapping on the alignment alone.
    if !alignment.is_power_of_two() || alignment > SLICE_BYTES {
        return null_mut();
    }
    // Shared blocks of whole kernel pages are aligned already; see `mimalloc::events`.
    let whole_pages = size.clamp(1, SHARED_BLOCK_BYTES + 1).next_multiple_of(alignment.max(4096));
    if whole_pages <= SHARED_BLOCK_BYTES
        && whole_pages < size + alignment
        && mimalloc.block_size_for(whole_pages) & (alignment - 1) == 0
    {
        let block = take_slowly(|| mimalloc.allocate(whole_pages));
        if block.addr() & (alignment - 1) == 0 {
            return block;
        }
        // SAFETY: nobody has seen it.
        unsafe { free(block) };
    }
    let block = take_slowly(|| mimalloc.allocate_aligned(size, alignment));
    if size < LARGE_BYTES { block } else { prepare_large(block, size) }
}

/// For a request that the gate has not admitted.
#[inline(never)]
pub extern "C" fn allocate_tracked(size: usize) -> *mut u8 {
    take_tracked(size).map_or_else(|| allocate_plain(size), |(block, _)| block)
}

/// The fast path of a call that is tracked.
#[inline(always)]
pub fn take_tracked(size: usize) -> Option<(*mut u8, Page)> {
    gate::admits_tracked_size(size).then_some(())?;
    let _call = Call::try_enter()?;
    // SAFETY: the gate admits only small sizes, and this is inside a call.
    let (block, page) = unsafe { take_block(size).or_else(|| recycle(size)) }?;
    threads::note_allocated(page.block_size());
    Some((block, page))
}

#[inline(never)]
pub(super) fn from_system(size: usize, request: Request, origin: Origin) -> *mut u8 {
    if let Some(mimalloc) = draining::mimalloc() {
        let from_mimalloc = || ask_mimalloc(mimalloc, size, request);
        return draining::allocate(
            mimalloc,
            size,
            || system::allocate(size, request, origin),
            from_mimalloc,
        );
    }
    system::allocate(size, request, origin)
}

/// # Safety
/// `block` is null or live, and is not used again.
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: the window holds only mimalloc's blocks.
    unsafe { if window::contains(block) { free_tracked(block) } else { free_foreign(block) } }
}

/// # Safety
/// `block` is a live block of mimalloc's, and is not used again.
#[inline(never)]
unsafe extern "C" fn free_tracked(block: *mut u8) {
    // SAFETY: passed on to the caller.
    let page = unsafe { Page::of(block) };
    let size = page.block_size();
    // SAFETY: passed on to the caller, and this is inside a call.
    unsafe {
        let Some(call) = Call::try_enter() else { return free_slowly(block, page) };
        let is_freed = match page.put_block(block) {
            Put::Done => true,
            Put::Last => page.put_last_block(block),
            Put::NotOwned => batch_free(block, page),
            Put::AlreadyFree => false,
        };
        if !is_freed {
            drop(call);
            return free_slowly(block, page);
        }
    }
    if threads::note_freed(size) {
        catch_up();
    }
}

/// # Safety
/// `block` is live, in `page`, and not used again. The gate has just admitted it.
#[inline(always)]
pub unsafe fn free_admitted(block: *mut u8, page: Page) {
    // SAFETY: passed on to the caller.
    unsafe {
        match page.put_block(block) {
            Put::Done => {}
            Put::Last => free_last(block, page),
            Put::NotOwned => free_in_batch(block, page),
            Put::AlreadyFree => free_slowly(block, page),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_last(block: *mut u8, page: Page) {
    // SAFETY: as for `free_admitted`.
    unsafe {
        if !page.put_last_block(block) {
            free_slowly(block, page);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_in_batch(block: *mut u8, page: Page) {
    let size = page.block_size();
    // SAFETY: as for `free_admitted`.
    unsafe {
        if !batch_free(block, page) {
            return free_slowly(block, page);
        }
    }
    if threads::note_freed(size) {
        catch_up();
    }
}

/// # Safety
/// As for [`ThreadHeap::batch_free`].
#[inline(always)]
unsafe fn batch_free(block: *mut u8, page: Page) -> bool {
    double_free::unless_repeated(block, || {
        // SAFETY: passed on to the caller.
        ThreadHeap::current().is_some_and(|heap| unsafe { heap.batch_free(block, page) })
    })
}

#[inline(never)]
unsafe extern "C" fn free_slowly(block: *mut u8, page: Page) {
    let size = shared_size(page);
    // SAFETY: as for `free_tracked`.
    unsafe {
        if with_thread_heap(|| (double_free::checked_free(block, page), threads::note_freed(size)))
            .is_none()
        {
            deferred::push(block);
        }
    }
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
/// [`take_block`] has just found nothing for this size, which the gate admitted.
#[inline(never)]
pub unsafe extern "C" fn refill(size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { recycle(size) }.map_or_else(|| allocate_plain(size), |(block, _)| block)
}

/// # Safety
/// As for [`take_recycled_block`].
#[inline(always)]
unsafe fn recycle(size: usize) -> Option<(*mut u8, Page)> {
    let refills = &thread::state().refills;
    refills.set(refills.get().wrapping_add(1));
    // mimalloc does its housekeeping in its slow path, so that still gets every eighth turn.
    // SAFETY: passed on to the caller.
    if refills.get().is_multiple_of(8) { None } else { unsafe { take_recycled_block(size) } }
}

#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    if start::defers(size) { system::allocate_small(size) } else { route_plain(size) }
}

#[inline(never)]
extern "C" fn route_plain(size: usize) -> *mut u8 {
    allocate(size, Request::Plain)
}
