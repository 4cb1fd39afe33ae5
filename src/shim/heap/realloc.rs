//! `realloc`, within each heap and between them.

use core::ptr::null_mut;

use super::gate::{self, FastPath};
use super::request::{MOST_SMALL_BYTES, Request};
use super::routing::{allocate_plain, ask_own_heap, free, from_own_heap, from_system};
use super::system::{self, OWN_MAPPING_BYTES};
use super::{contents, draining, small, spans, start};
use crate::shim::loader::{hooks, next_allocator};
use crate::shim::memory::mapped_blocks::Origin;
use crate::shim::memory::window::{self, SLICES};
use crate::shim::memory::{arenas, manager};
use crate::shim::mimalloc::page::Page;

/// An eighth of the shortest span.
const LEAST_GROWTH_BYTES: usize = MOST_SMALL_BYTES / 8;

/// # Safety
/// `block` is live, and is not used again unless this returns null. `size` is not zero.
#[inline(always)]
pub unsafe fn reallocate(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: a block's region tells whose it is. The copy fits both blocks.
    unsafe {
        if !gate::admits_block(FastPath::Plain, block) {
            match window::region_of(block) {
                Some(SLICES) => {}
                Some(arena) => return reallocate_span(block, arena, size),
                None => return reallocate_foreign(block, size),
            }
        }
        let page = Page::of(block);
        let old_size = page.block_size();
        // No smaller size class would do, or hardly.
        if size <= old_size && old_size - size <= old_size / 5 + 15 {
            return block;
        }
        let at_hand = gate::admits_size(FastPath::Plain, size).then(|| small::take_admitted(size));
        let moved = at_hand.flatten().map_or_else(|| allocate_plain(size), |(moved, _)| moved);
        if moved.is_null() {
            return unmoved(block, old_size, size);
        }
        moved.copy_from_nonoverlapping(block, old_size.min(size));
        small::free(block, page);
        moved
    }
}

/// Like glibc's, a reallocation that shrinks cannot fail.
fn unmoved(block: *mut u8, old_size: usize, size: usize) -> *mut u8 {
    if size <= old_size { block } else { null_mut() }
}

#[inline(never)]
unsafe fn reallocate_span(block: *mut u8, arena: usize, size: usize) -> *mut u8 {
    // SAFETY: as for `reallocate`.
    unsafe {
        let old_size = arenas::usable_size(arena, block);
        let stays_a_span = (MOST_SMALL_BYTES + 1..OWN_MAPPING_BYTES).contains(&size);
        if size <= old_size && old_size - size <= old_size / 8 {
            return block;
        }
        // A block that grows by a few bytes will do so again.
        let length = if size > old_size { size.max(old_size + LEAST_GROWTH_BYTES) } else { size };
        if stays_a_span && start::serves(size) && spans::resize(block, arena, length) {
            return block;
        }
        // Growing by an eighth at least keeps the copying linear.
        let room = if size > old_size { size.max(old_size + old_size / 8) } else { size };
        let origin = Origin::Resized { contents: block, length: old_size };
        let allocate = |request| match request {
            // Moving a sparse block is dear, and the addresses after it cost nothing.
            Request::Zeroed if stays_a_span && start::serves(size) => {
                spans::allocate(size, 1, 8 * size, true)
            }
            _ => from_own_heap(room, request),
        };
        move_block(block, old_size, size, |request| match allocate(request) {
            moved if moved.is_null() => from_system(size, request, origin),
            moved => moved,
        })
        .unwrap_or_else(|| unmoved(block, old_size, size))
    }
}

/// Finishes a reallocation by copying, unless `allocate` gives null. A sparse block stays sparse.
///
/// # Safety
/// `block` is live, with `old_size` bytes, and is not used again if this succeeds. `allocate`
/// gives a new block of at least `size`.
unsafe fn move_block(
    block: *mut u8,
    old_size: usize,
    size: usize,
    allocate: impl FnOnce(Request) -> *mut u8,
) -> Option<*mut u8> {
    let length = old_size.min(size);
    // SAFETY: the copy fits both blocks.
    unsafe {
        let arena = window::arena_of(block);
        let is_mapped = || arena.is_none_or(|arena| arenas::is_mapped(arena, block));
        let is_sparse = contents::is_sparse(block, length, is_mapped);
        let moved = allocate(if is_sparse { Request::Zeroed } else { Request::Plain });
        (!moved.is_null()).then_some(())?;
        match is_sparse {
            true => contents::move_onto_zeros(block, moved, length),
            false => contents::copy(block, moved, length),
        }
        match arena {
            Some(arena) => spans::free_after_move(block, arena),
            None => free(block),
        }
        Some(moved)
    }
}

#[inline(never)]
unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: as for `reallocate`, with a block of the system allocator's.
    unsafe {
        if let Some(resized) = hooks::release_elsewhere(block, Some(size)) {
            return resized;
        }
        // Only glibc is sure to tell a block's size, so another allocator keeps its blocks.
        let old_size = || (!next_allocator::is_interposed()).then(|| system::usable_size(block));
        let adopt =
            |old_size| move_block(block, old_size, size, |request| ask_own_heap(size, request));
        if draining::has_begun() {
            let from_own_heap = || old_size().and_then(adopt).unwrap_or(null_mut());
            return draining::allocate(size, || system::reallocate(block, size), from_own_heap);
        }
        let Some(old_size) = start::serves(size).then(old_size).flatten() else {
            return system::reallocate(block, size);
        };
        if size >= OWN_MAPPING_BYTES {
            manager::before_other_growth(size.saturating_sub(old_size));
        }
        // A buffer from before the start would otherwise grow on small pages for ever.
        let moved = (old_size + 1..OWN_MAPPING_BYTES).contains(&size).then(|| adopt(old_size));
        moved.flatten().unwrap_or_else(|| system::reallocate(block, size))
    }
}
