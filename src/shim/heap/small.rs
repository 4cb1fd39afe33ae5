//! Blocks that fit in a kernel page, which mimalloc serves.

use core::ptr::null_mut;

use super::call::{DEFERRED, catch_up_if_due, with_thread_heap};
use super::double_free;
use super::request::{MOST_SMALL_BYTES, Request};
use crate::shim::memory::manager::{self, CallKind};
use crate::shim::memory::threads::Call;
use crate::shim::memory::{self, accounts, commons, slack};
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::{Page, Put, take_block};
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::thread;

/// The fast path of `malloc`.
///
/// # Safety
/// The gate has admitted the size.
#[inline(always)]
pub unsafe fn take_admitted(size: usize) -> Option<(*mut u8, Page)> {
    let (_call, heap) = Call::try_allocating()?;
    // SAFETY: the gate admits only sizes that a thread's table has, and this is inside a call.
    unsafe { take_block(heap, size) }
}

/// Nearly as fast, for the sizes that the gate never admits and for blocks from other threads' pages.
#[inline(always)]
pub(super) fn take_at_hand(size: usize) -> Option<(*mut u8, Page)> {
    (size <= MOST_SMALL_BYTES).then_some(())?;
    let (call, heap) = Call::try_allocating()?;
    // SAFETY: the size is small, and this is inside a call.
    unsafe {
        let page = Page::first_for(heap, size);
        if let Some(block) = call.cache().take(size, page.is_some()) {
            // Its next free is no repeat.
            thread::state().latest_freed.set(0);
            return Some((block, Page::of(block)));
        }
        match page {
            Some(page) => page.take_block(),
            None if thread::state().memory.common_heap.get() != 0 => commons::take(size),
            None => None,
        }
    }
}

/// Neither the size nor the alignment is more than [`MOST_SMALL_BYTES`]. The
/// alignment is a power of two.
#[inline(always)]
pub(super) fn allocate(mimalloc: Started, size: usize, request: Request) -> *mut u8 {
    let size = request.alignment().map_or(size, |it| (size.max(1) + it - 1) & !(it - 1));
    thread::state().memory.wanted_size.set(size as u32);
    let allocate = || {
        // SAFETY: this is inside a call.
        if accounts::is_crowded() && unsafe { must_share(size) } {
            // SAFETY: as above.
            let block = unsafe { commons::allocate(mimalloc, size) };
            if !block.is_null() {
                return block;
            }
        }
        // SAFETY: this is inside a call, and the block is new.
        unsafe {
            slack::keep_for(size, || {
                let block = mimalloc.allocate(size);
                if !block.is_null() && Page::of(block).has_unlisted_blocks() {
                    memory::relist(Page::of(block), ThreadHeap::current());
                }
                block
            })
        }
    };
    let block = with_thread_heap(CallKind::Allocation, allocate).unwrap_or(null_mut());
    if matches!(request, Request::Zeroed) && !block.is_null() {
        // SAFETY: it has just been handed out.
        return unsafe { clear(block, Page::of(block)) };
    }
    block
}

/// # Safety
/// `block` is new, and in `page`.
#[inline(always)]
pub unsafe fn clear(block: *mut u8, page: Page) -> *mut u8 {
    // SAFETY: the block is as long as its page says.
    unsafe { libc::memset(block.cast(), 0, page.block_size()) }.cast()
}

/// Whether a thread in a crowd must take a block of this size from the commons.
///
/// # Safety
/// This is inside a call, and the size is small.
#[inline(always)]
unsafe fn must_share(size: usize) -> bool {
    let heap = ThreadHeap::current();
    // SAFETY: passed on to the caller.
    unsafe {
        if heap.is_some_and(|heap| heap.pages_for(size) > 0) {
            return false;
        }
        let gets_page = commons::note_demand(size) && !manager::threads_hold_too_much();
        heap.inspect(|heap| heap.set_adoption(gets_page));
        !gets_page
    }
}

/// The fast path of `free`.
///
/// # Safety
/// `block` is live, in `page`, and not used again.
#[inline(always)]
pub unsafe fn free(block: *mut u8, page: Page) {
    // SAFETY: passed on to the caller, and the block is put back inside a call.
    unsafe {
        let Some(call) = Call::try_enter() else { return free_slowly(block, page) };
        match page.put_block(block) {
            Put::Done => {}
            Put::Last => free_last(block, page, call),
            Put::NotOwned => free_in_batch(block, page, call),
            Put::AlreadyFree => free_slowly_after(block, page, call),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_last(block: *mut u8, page: Page, call: Call) {
    // SAFETY: as for `free`.
    unsafe {
        if !page.put_last_block(block) {
            free_slowly_after(block, page, call);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_in_batch(block: *mut u8, page: Page, call: Call) {
    let (size, unowned) = (page.block_size(), &thread::state().memory.freed_unowned);
    unowned.set(unowned.get().wrapping_add(size));
    // SAFETY: as for `free`.
    unsafe {
        if double_free::unless_repeated(block, || call.cache().put(block, page)) {
            return;
        } else if commons::serves_from(page) {
            if !double_free::unless_repeated(block, || commons::free(block, page)) {
                free_slowly_after(block, page, call);
            }
            return;
        }
        let batch = || ThreadHeap::current().is_some_and(|heap| heap.batch_free(block, page));
        if manager::forbids_delayed_frees() || !double_free::unless_repeated(block, batch) {
            return free_slowly_after(block, page, call);
        }
    }
    drop(call);
    if manager::note_freed(size) {
        catch_up_if_due(CallKind::Free);
    }
}

#[inline(always)]
unsafe fn free_slowly_after(block: *mut u8, page: Page, call: Call) {
    drop(call);
    // SAFETY: as for `free`.
    unsafe { free_slowly(block, page) }
}

#[inline(never)]
unsafe extern "C" fn free_slowly(block: *mut u8, page: Page) {
    // glibc frees a few blocks in a thread after its exit handlers, when nothing could end a new heap.
    let first_frees = &thread::state().memory.first_frees;
    if ThreadHeap::current().is_none()
        && first_frees.get() < 64
        && !double_free::shows_as_free(block, page)
    {
        first_frees.set(first_frees.get() + 1);
        // SAFETY: as for `free`.
        unsafe { page.free_unbatched(block) };
        return catch_up_if_due(CallKind::Free);
    }
    let free = || {
        let size = page.block_size();
        let empties_full_page =
            page.blocks_in_use() == 1 && 2 * page.blocks_touched() * size > SLICE_BYTES;
        manager::note_freed(size);
        // SAFETY: as for `free`, and this is inside a call.
        unsafe {
            double_free::checked_free(block, page);
            if manager::forbids_delayed_frees() {
                ThreadHeap::current().inspect(|heap| heap.complete_batches());
            }
            if empties_full_page && manager::is_falling() {
                ThreadHeap::current().inspect(|heap| heap.free_empty_pages());
            }
        }
    };
    if with_thread_heap(CallKind::Free, free).is_none() {
        // SAFETY: as for `free`.
        unsafe { DEFERRED.push(block) };
    }
}
