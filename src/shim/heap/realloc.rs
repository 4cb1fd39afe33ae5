//! `realloc`, within either heap and between the two.

use core::ptr::null_mut;

use super::request::Request;
use super::routing::{
    allocate_plain, ask_mimalloc, check_for_purge, free_own, from_mimalloc, from_system,
};
use super::system::{self, OWN_MAPPING_BYTES};
use super::{draining, gate, start};
use crate::shim::loader::next_allocator;
use crate::shim::memory::{self, Origin, purge, window};
use crate::shim::mimalloc;
use crate::shim::mimalloc::layout::{SHARED_BLOCK_BYTES, SMALL_BYTES};
use crate::shim::mimalloc::page::{Page, take_block};

/// # Safety
/// `block` is live, and is not used again unless this returns null. `size` is not zero.
#[inline(always)]
pub unsafe fn reallocate(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the window holds only mimalloc's blocks; the copy fits both blocks.
    unsafe {
        if !window::contains(block) {
            return reallocate_foreign(block, size);
        }
        let page = Page::of(block);
        let old_size = mimalloc::usable_size(block, page);
        if size <= old_size && size.max(16) >= old_size / 2 {
            return block;
        }
        if size > SHARED_BLOCK_BYTES {
            return reallocate_large(block, old_size, size);
        }
        let at_hand =
            if size <= SMALL_BYTES && gate::admits_size(size) { take_block(size) } else { None };
        let moved = at_hand.map_or_else(|| allocate_plain(size), |(moved, _)| moved);
        move_block(block, old_size, moved, size)
    }
}

/// Finishes a reallocation by copying. Like glibc's, one that shrinks cannot fail.
#[inline(always)]
unsafe fn move_block(block: *mut u8, old_size: usize, moved: *mut u8, size: usize) -> *mut u8 {
    if moved.is_null() {
        return if size <= old_size { block } else { moved };
    }
    // SAFETY: both blocks are live and at least that long, and the old one is mimalloc's.
    unsafe {
        moved.copy_from_nonoverlapping(block, old_size.min(size));
        free_own(block, Page::of(block));
    }
    moved
}

#[inline(never)]
unsafe fn reallocate_large(block: *mut u8, old_size: usize, size: usize) -> *mut u8 {
    // SAFETY: as for `reallocate`, with a block of mimalloc's.
    unsafe {
        // mimalloc can often grow such a block into the slices behind it.
        let may_stay = size < OWN_MAPPING_BYTES && start::mimalloc_for(size).is_some();
        let resized = if may_stay { mimalloc::reallocate(block, size) } else { null_mut() };
        if !resized.is_null() {
            memory::note_block(resized, false);
            if resized != block && purge::note_freed(old_size) {
                check_for_purge();
            }
            return resized;
        }
        let moved = from_system(size, Request::Plain);
        if size >= OWN_MAPPING_BYTES && size / 4 <= old_size {
            system::advise(moved, Origin::DenseCopy);
        }
        move_block(block, old_size, moved, size)
    }
}

#[inline(never)]
unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: as for `reallocate`, with a block of the system allocator's. The copy fits both blocks.
    unsafe {
        if let Some(mimalloc) = draining::mimalloc() {
            let move_to_mimalloc = || match next_allocator::is_interposed() {
                true => null_mut(),
                false => adopt(
                    block,
                    system::usable_size(block),
                    ask_mimalloc(mimalloc, size, Request::Plain),
                    size,
                ),
            };
            return draining::allocate(
                mimalloc,
                size,
                || system::reallocate(block, size),
                move_to_mimalloc,
            );
        }
        // Only glibc is sure to tell a block's size, so another allocator keeps its blocks.
        if start::mimalloc_for(size).is_none() || next_allocator::is_interposed() {
            return system::reallocate(block, size);
        }
        let old_size = system::usable_size(block);
        // A buffer from before the start would otherwise grow on small pages for ever.
        let moved = if (old_size + 1..OWN_MAPPING_BYTES).contains(&size) {
            from_mimalloc(size, Request::Plain)
        } else {
            null_mut()
        };
        if !moved.is_null() {
            return adopt(block, old_size, moved, size);
        }
        let resized = system::reallocate(block, size);
        // Advice follows a mapping as it grows, so once for each doubling is enough.
        if size >= OWN_MAPPING_BYTES && size.leading_zeros() < old_size.leading_zeros() {
            system::advise(resized, Origin::GrownFrom(old_size));
        }
        resized
    }
}

/// Moves a block of glibc's into `moved`, unless that is null.
///
/// # Safety
/// Both blocks are live, with room for `old_size` and `size` bytes.
unsafe fn adopt(block: *mut u8, old_size: usize, moved: *mut u8, size: usize) -> *mut u8 {
    if !moved.is_null() {
        // SAFETY: the copy fits both blocks.
        unsafe {
            moved.copy_from_nonoverlapping(block, old_size.min(size));
            system::free(block);
        }
    }
    moved
}
