//! `realloc`, within either heap and between the two.

use core::ptr::null_mut;

use super::call::with_thread_heap;
use super::gate::{self, FastPath};
use super::request::Request;
use super::routing::{
    allocate_plain, ask_mimalloc, free, free_admitted, from_mimalloc, from_system, take_tracked,
};
use super::system::{self, OWN_MAPPING_BYTES};
use super::{contents, draining, start};
use crate::shim::loader::next_allocator;
use crate::shim::memory::mapped_blocks::Origin;
use crate::shim::memory::{manager, window};
use crate::shim::mimalloc::layout::SHARED_BLOCK_BYTES;
use crate::shim::mimalloc::page::{Page, take_block};
use crate::shim::mimalloc::{self, singleton};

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
        // No smaller size class would do, or hardly.
        if size <= old_size && old_size - size <= old_size / 5 + 15 {
            return block;
        }
        if size > SHARED_BLOCK_BYTES {
            return reallocate_large(block, old_size, size);
        }
        let is_admitted = gate::admits_size(FastPath::Plain, size);
        let at_hand = if is_admitted { take_block(size) } else { take_tracked(size) };
        let moved = at_hand.map_or_else(|| allocate_plain(size), |(moved, _)| moved);
        move_block(block, old_size, moved, size, |from, to, length| {
            to.copy_from_nonoverlapping(from, length)
        })
    }
}

/// Finishes a reallocation by copying. Like glibc's, one that shrinks cannot fail.
#[inline(always)]
unsafe fn move_block(
    block: *mut u8,
    old_size: usize,
    moved: *mut u8,
    size: usize,
    copy: impl FnOnce(*mut u8, *mut u8, usize),
) -> *mut u8 {
    if moved.is_null() {
        return if size <= old_size { block } else { moved };
    }
    // SAFETY: both blocks are live and at least that long, and the old one is mimalloc's.
    unsafe {
        copy(block, moved, old_size.min(size));
        if gate::admits_block(FastPath::Plain, block) {
            free_admitted(block, Page::of(block))
        } else {
            free(block)
        }
    }
    moved
}

#[inline(never)]
unsafe fn reallocate_large(block: *mut u8, old_size: usize, size: usize) -> *mut u8 {
    // SAFETY: as for `reallocate`, with a block of mimalloc's.
    unsafe {
        let page = Page::of(block);
        let mimalloc = start::mimalloc_for(size).filter(|_| size < OWN_MAPPING_BYTES);
        let resize_in_place = |mimalloc| match size > old_size {
            true => singleton::grow(mimalloc, page, size),
            false => {
                singleton::shrink(mimalloc, page, size).map(manager::note_slices_freed).is_some()
            }
        };
        if page.shared_bytes().is_none()
            && mimalloc.and_then(|it| with_thread_heap(|| (resize_in_place(it), false)))
                == Some(true)
        {
            return block;
        }
        let mut moved = mimalloc.map_or(null_mut(), |it| ask_mimalloc(it, size, Request::Plain));
        if moved.is_null() {
            moved = from_system(
                size,
                Request::Plain,
                Origin::Resized { contents: block, length: old_size },
            );
        }
        move_block(block, old_size, moved, size, |from, to, length| {
            contents::copy(from, to, length)
        })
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
        system::reallocate(block, size)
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
            contents::copy(block, moved, old_size.min(size));
            system::free(block);
        }
    }
    moved
}
