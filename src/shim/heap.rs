//! Routing: which heap serves each request, and which gets each block back.

use core::ptr::null_mut;

use super::mimalloc::layout::{SHARED_BLOCK_BYTES, SLICE_BYTES, SMALL_BYTES};
use super::mimalloc::page::{Page, take_block, take_recycled_block};
use super::mimalloc::{self, Started};
use super::{backing, gate, leftovers, pages, release, start, sys, thread, window};

/// From this size glibc always gives a block a mapping of its own, which cannot be bettered: it
/// grows without copying, goes back at once, and is refused if the kernel could not honour it.
pub const OWN_MAPPING_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
pub enum Request {
    Plain,
    Zeroed,
    /// Each keeps its function, because allocators differ in what they make of odd alignments.
    Memalign(usize),
    AlignedAlloc(usize),
    PosixMemalign(usize),
}

#[inline(always)]
pub fn allocate(size: usize, request: Request) -> *mut u8 {
    let block = from_mimalloc(size, request);
    if block.is_null() { from_backing(size, request) } else { block }
}

#[inline(always)]
fn from_mimalloc(size: usize, request: Request) -> *mut u8 {
    let Some(mimalloc) = start::mimalloc_for(size) else { return null_mut() };
    if size >= OWN_MAPPING_BYTES && !pages::pool_serves(size) {
        return null_mut();
    }
    ask_mimalloc(mimalloc, size, request)
}

#[inline(always)]
fn ask_mimalloc(mimalloc: Started, size: usize, request: Request) -> *mut u8 {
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
        unsafe { pages::note_block(block, matches!(request, Request::Zeroed)) };
    }
    block
}

#[inline(never)]
fn from_backing(size: usize, request: Request) -> *mut u8 {
    if let Some(mimalloc) = leftovers::exist() {
        let from_mimalloc = || ask_mimalloc(mimalloc, size, request);
        return leftovers::allocate(mimalloc, size, || ask_backing(size, request), from_mimalloc);
    }
    ask_backing(size, request)
}

#[inline(always)]
fn ask_backing(size: usize, request: Request) -> *mut u8 {
    loop {
        // With all other addresses taken, the kernel can put a block in a gap of the window. It
        // would pass for mimalloc's, so it is left there unused, as a plug.
        let block = ask_backing_once(size, request);
        if !window::contains(block) {
            return block;
        }
    }
}

/// Copies a resized block out of a gap of the window; see [`ask_backing`].
///
/// # Safety
/// `block` is null, or a live block of the allocator behind us with `size` bytes.
unsafe fn outside_window(block: *mut u8, size: usize) -> *mut u8 {
    let copy = if window::contains(block) { ask_backing(size, Request::Plain) } else { null_mut() };
    if copy.is_null() {
        return block;
    }
    // SAFETY: both blocks are that long.
    unsafe { copy.copy_from_nonoverlapping(block, size) };
    copy
}

#[inline(always)]
fn ask_backing_once(size: usize, request: Request) -> *mut u8 {
    // SAFETY: these functions accept any size and alignment.
    let block = unsafe {
        match request {
            Request::Plain => backing::MALLOC.next().map(|malloc| malloc(size)),
            Request::Zeroed => backing::CALLOC.next().map(|calloc| calloc(1, size)),
            Request::Memalign(alignment) => {
                backing::MEMALIGN.next().map(|memalign| memalign(alignment, size))
            }
            Request::AlignedAlloc(alignment) => {
                backing::ALIGNED_ALLOC.next().map(|aligned| aligned(alignment, size))
            }
            Request::PosixMemalign(alignment) => backing::POSIX_MEMALIGN.next().map(|aligned| {
                let mut block = null_mut();
                if aligned(&mut block, alignment, size) == 0 { block } else { null_mut() }
            }),
        }
    };
    let block = block.unwrap_or_else(out_of_memory);
    if size >= OWN_MAPPING_BYTES {
        // SAFETY: the allocator behind us has just returned it.
        unsafe { note_mapped(block, 0) };
    }
    block
}

/// Offers huge pages to a big block of glibc's, which has grown from `old_size` or is new.
///
/// # Safety
/// `block` is null or a live block of the allocator behind us.
#[cold]
unsafe fn note_mapped(block: *mut u8, old_size: usize) {
    let is_mapped = !block.is_null() && !window::contains(block);
    if is_mapped && start::is_running() && !backing::is_interposed() {
        // SAFETY: passed on to the caller.
        let size = unsafe { usable_size(block) };
        pages::note_mapped_block(block as usize..block as usize + size, old_size);
    }
}

#[cold]
pub fn out_of_memory() -> *mut u8 {
    sys::errno().set(libc::ENOMEM);
    null_mut()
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
    let review_is_due = release::note_freed(freed);
    // SAFETY: as for `free_own`.
    unsafe { if review_is_due { free_and_review(block) } else { mimalloc::free(block) } }
}

#[cold]
#[inline(never)]
unsafe fn free_and_review(block: *mut u8) {
    // SAFETY: as for `free_own`.
    unsafe { mimalloc::free(block) };
    release::review();
}

#[inline(always)]
unsafe fn free_foreign(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: as for `free`.
        unsafe { free_in_backing(block) }
    }
}

#[inline(never)]
unsafe extern "C" fn free_in_backing(block: *mut u8) {
    pages::note_mapped_block_ending(block as usize);
    if let Some(free) = backing::FREE.next() {
        // SAFETY: a live block that is not ours is that allocator's.
        unsafe { free(block) }
    }
}

/// # Safety
/// `block` is null or live.
#[inline(always)]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    // SAFETY: the window holds only mimalloc's blocks, and any other is the backing allocator's.
    unsafe {
        if window::contains(block) {
            mimalloc::usable_size(block, Page::of(block))
        } else {
            backing::USABLE_SIZE.next().map_or(0, |usable_size| usable_size(block))
        }
    }
}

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
            pages::note_block(resized, false);
            if resized != block && release::note_freed(old_size) {
                release::review();
            }
            return resized;
        }
        let moved = from_backing(size, Request::Plain);
        if size >= OWN_MAPPING_BYTES && size / 4 <= old_size {
            // The copy is about to touch a good part of it.
            note_mapped(moved, usize::MAX);
        }
        move_block(block, old_size, moved, size)
    }
}

#[inline(never)]
unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
    let Some(realloc) = backing::REALLOC.next() else { return out_of_memory() };
    // SAFETY: as for `reallocate`, with a block of that allocator's. The copy fits both blocks.
    unsafe {
        let realloc = |block, size| outside_window(realloc(block, size), size);
        if let Some(mimalloc) = leftovers::exist() {
            let move_to_mimalloc = || match backing::is_interposed() {
                true => null_mut(),
                false => adopt(block, ask_mimalloc(mimalloc, size, Request::Plain), size),
            };
            return leftovers::allocate(mimalloc, size, || realloc(block, size), move_to_mimalloc);
        }
        // Only glibc is sure to tell a block's size, so another allocator keeps its blocks.
        if start::mimalloc_for(size).is_none() || backing::is_interposed() {
            return realloc(block, size);
        }
        let old_size = usable_size(block);
        // A buffer from before the start would otherwise grow on small pages for ever.
        let moved = if (old_size + 1..OWN_MAPPING_BYTES).contains(&size) {
            from_mimalloc(size, Request::Plain)
        } else {
            null_mut()
        };
        if !moved.is_null() {
            return adopt(block, moved, size);
        }
        let resized = realloc(block, size);
        // Advice follows a mapping as it grows, so once for each doubling is enough.
        if size >= OWN_MAPPING_BYTES && size.leading_zeros() < old_size.leading_zeros() {
            note_mapped(resized, old_size);
        }
        resized
    }
}

/// Moves a block of glibc's into `moved`, unless that is null.
///
/// # Safety
/// Both blocks are live, and `moved` has room for `size` bytes.
unsafe fn adopt(block: *mut u8, moved: *mut u8, size: usize) -> *mut u8 {
    if !moved.is_null() {
        // SAFETY: the copy fits both blocks.
        unsafe {
            moved.copy_from_nonoverlapping(block, usable_size(block).min(size));
            free_in_backing(block);
        }
    }
    moved
}
