//! Resizing, in place, a block that has a page to itself.

use super::api::Started;
use super::arenas::_mi_subproc_main;
use super::layout::*;
use super::page::Page;

unsafe extern "C" {
    fn _mi_arenas_page_try_extend(
        page: Page,
        size: usize,
        reserve: usize,
        is_zero: &mut bool,
    ) -> bool;
    fn _mi_page_map_resize(page: Page, size: usize) -> bool;
    fn _mi_arena_shrink(process: usize, memory: *mut u8, slices: usize);
}

/// Takes the slices behind the block, if they are free.
///
/// # Safety
/// The caller has the page's only block, which is shorter than `size`.
pub unsafe fn grow(mimalloc: Started, page: Page, size: usize) -> bool {
    let size = mimalloc.block_size_for(size);
    // SAFETY: no other thread changes a page whose only block is live.
    unsafe { *page.field::<bool>(PAGE_WAS_ZERO) = false };
    // SAFETY: passed on to the caller. `mi_realloc` makes the same call.
    page.holds_whole_blocks() && unsafe { _mi_arenas_page_try_extend(page, size, size, &mut false) }
}

/// Frees the slices past `size`, and returns their length.
///
/// # Safety
/// The caller has the page's only block, and needs just `size` bytes of it. That is more than
/// [`SHARED_BLOCK_BYTES`].
pub unsafe fn shrink(mimalloc: Started, page: Page, size: usize) -> Option<usize> {
    let size = mimalloc.block_size_for(size);
    (page.holds_whole_blocks() && page.is_in_arena() && size <= page.block_size()).then_some(())?;
    let slices = (page.word(PAGE_START) - page.start() + size).div_ceil(SLICE_BYTES);
    // SAFETY: passed on to the caller. No other thread changes a page whose only block is live.
    unsafe {
        let before = *page.field::<u32>(PAGE_SLICE_COUNT) as usize;
        _mi_page_map_resize(page, size).then_some(())?;
        *page.field::<usize>(PAGE_BLOCK_SIZE) = size;
        _mi_arena_shrink(_mi_subproc_main(), page.field(PAGE_MEMORY), slices);
        Some(before.saturating_sub(slices) * SLICE_BYTES)
    }
}
