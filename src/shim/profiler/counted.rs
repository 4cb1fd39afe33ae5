//! The heap's operations while counters are on. Every call passes through here, with either heap.

use core::sync::atomic::Ordering::Relaxed;

use super::{attach, counters, sampler};
use crate::protocol::session::Slot;
use crate::shim::heap::gate::{self, FastPath};
use crate::shim::heap::{self, Request, small};
use crate::shim::loader::next_allocator;
use crate::shim::memory::window;
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::session::attached;

/// # Safety
/// The gate has admitted the size to [`FastPath::Counted`].
#[inline(always)]
pub unsafe fn malloc(size: usize) -> *mut u8 {
    // SAFETY: the gate admits only small sizes.
    unsafe { core::hint::assert_unchecked(size <= SMALL_BYTES) };
    if sampler::can_pass_over(size)
        && let Some(slot) = counters::held_slot()
        // SAFETY: as above.
        && let Some((block, page)) = unsafe { small::take_admitted(size) }
    {
        sampler::pass_over(size);
        let must_flush = counters::allocated(slot, size, page.block_size());
        return if must_flush { flush_and_return(block, slot) } else { block };
    }
    allocate_plain(size)
}

/// A tail call, so that the path above needs no stack frame.
#[cold]
#[inline(never)]
extern "C" fn flush_and_return(block: *mut u8, slot: &Slot) -> *mut u8 {
    counters::flush(slot);
    core::hint::black_box(block)
}

#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    attach::poll();
    note_allocation(heap::allocate_plain(size), size)
}

#[inline(never)]
pub fn allocate(size: usize, request: Request) -> *mut u8 {
    attach::poll();
    if matches!(request, Request::Zeroed) {
        sampler::growth::after_calloc(size);
    }
    note_allocation(heap::allocate(size, request), size)
}

#[inline(always)]
fn note_allocation(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        // SAFETY: it has just been allocated.
        let usable = unsafe { measure(block) };
        note_if_mapped(block, usable, 1);
        count(true, |slot| counters::allocated(slot, size, usable));
        return sampler::allocated(block, size);
    }
    block
}

/// # Safety
/// As for [`heap::free`].
#[inline(always)]
pub unsafe fn free(block: *mut u8) {
    // SAFETY: the gate admits only mimalloc's blocks.
    unsafe {
        if gate::admits_block(FastPath::Counted, block)
            && sampler::ignores(block)
            && let Some(slot) = counters::held_slot()
        {
            let page = Page::of(block);
            let must_flush = counters::freed(slot, page.block_size());
            return if must_flush { flush_and_free(block, slot) } else { small::free(block, page) };
        }
        free_any(block);
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn flush_and_free(block: *mut u8, slot: &Slot) {
    counters::flush(slot);
    // SAFETY: as for `free`.
    unsafe { heap::free(block) }
}

#[inline(never)]
unsafe extern "C" fn free_any(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: as for `free`.
        unsafe {
            note_free(block);
            sampler::wait_for_readers();
            heap::free(block);
        }
    }
}

/// Counts a block that is about to be freed.
///
/// # Safety
/// `block` is live.
#[inline(always)]
pub unsafe fn note_free(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        sampler::freeing(block);
        let usable = measure(block);
        note_if_mapped(block, usable, -1);
        count(false, |slot| counters::freed(slot, usable));
    }
}

/// # Safety
/// As for [`heap::reallocate`].
#[inline(never)]
pub unsafe fn reallocate(block: *mut u8, size: usize) -> *mut u8 {
    attach::poll();
    // SAFETY: passed on to the caller; each block is measured while it is live.
    unsafe {
        let old_usable = measure(block);
        let was_mapped = is_mapped(block, old_usable);
        let resizing = sampler::Resizing::begin(block);
        let resized = heap::reallocate(block, size);
        resizing.finish(!resized.is_null());
        if !resized.is_null() {
            let usable = measure(resized);
            if was_mapped {
                add_mapped_bytes(-(old_usable as i64));
            }
            note_if_mapped(resized, usable, 1);
            count(true, |slot| counters::reallocated(slot, size, old_usable, usable));
            return sampler::allocated(resized, size);
        }
        resized
    }
}

#[inline(always)]
fn count(allocates: bool, event: impl FnOnce(&Slot) -> bool) {
    counters::with_slot(allocates, |slot| {
        if event(slot) {
            counters::flush(slot);
        }
    });
}

/// Whether a block has a mapping of its own. In glibc's heaps, usable sizes are odd multiples of 8.
#[inline(always)]
fn is_mapped(block: *mut u8, usable: usize) -> bool {
    usable > 2048 && usable.is_multiple_of(16) && !window::contains(block)
}

#[inline(always)]
fn note_if_mapped(block: *mut u8, usable: usize, sign: i64) {
    if is_mapped(block, usable) {
        add_mapped_bytes(sign * usable as i64);
    }
}

/// The runner cannot tell these blocks from the program's own mappings by their addresses.
#[cold]
fn add_mapped_bytes(bytes: i64) {
    attached::profiled_record().inspect(|it| _ = it.mapped_block_bytes.fetch_add(bytes, Relaxed));
}

/// A live block's usable size, or zero if its allocator cannot be asked.
#[inline(always)]
unsafe fn measure(block: *mut u8) -> usize {
    if window::contains(block) || next_allocator::is_measurable() {
        // SAFETY: the caller's block is live.

        unsafe { heap::usable_size(block) }
    } else {
        0
    }
}
