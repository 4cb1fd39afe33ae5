//! A census of mimalloc's arenas, taken while other threads run.
//!
//! mimalloc's own statistics lag by megabytes for each thread, and visiting its heaps is safe only
//! while their threads stand still.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Acquire;

use super::layout::*;
use super::page::Page;

unsafe extern "C" {
    fn _mi_subproc_main() -> usize;
}

/// Bytes in slices of each kind.
#[derive(Clone, Copy, Default)]
pub struct Census {
    /// Given to pages, whether or not their blocks are in use.
    pub taken: usize,
    /// Free, but not yet given back to the kernel.
    pub idle: usize,
}

/// Sixty-four slices.
struct Stretch {
    start: usize,
    free: usize,
    dirty: usize,
}

/// # Safety
/// mimalloc has started.
unsafe fn stretches() -> impl Iterator<Item = Stretch> {
    // SAFETY: every address read below is an aligned word of mimalloc's process record, an arena
    // or its bitmaps, all of which are published complete and never freed.
    let word =
        |address: usize| unsafe { AtomicUsize::from_ptr(address as *mut usize) }.load(Acquire);
    // SAFETY: the caller says that it has started.
    let process = unsafe { _mi_subproc_main() };
    let arenas = (0..word(process + PROCESS_ARENA_COUNT))
        .map(move |index| word(process + PROCESS_ARENAS + 8 * index));
    arenas.filter(|&arena| arena != 0).flat_map(move |arena| {
        (0..word(arena + ARENA_SLICE_COUNT) / 64).map(move |index| Stretch {
            start: word(arena + ARENA_START) + index * 64 * SLICE_BYTES,
            free: word(word(arena + ARENA_FREE_SLICES) + FREE_BITMAP_BITS + 8 * index),
            dirty: word(word(arena + ARENA_DIRTY_SLICES) + DIRTY_BITMAP_BITS + 8 * index),
        })
    })
}

pub fn census(_: super::Started) -> Census {
    let bytes = |slices: usize| slices.count_ones() as usize * SLICE_BYTES;
    // SAFETY: the token says that it has started.
    unsafe { stretches() }.fold(Census::default(), |sum, Stretch { free, dirty, .. }| Census {
        taken: sum.taken + bytes(dirty & !free),
        idle: sum.idle + bytes(dirty & free),
    })
}

/// The bytes in live blocks, in every thread.
pub fn bytes_in_use(_: super::Started) -> usize {
    // SAFETY: the token says that it has started.
    let slices = unsafe { stretches() }.flat_map(|Stretch { start, free, dirty }| {
        (0..64)
            .filter(move |bit| (dirty & !free) >> bit & 1 != 0)
            .map(move |bit| start + bit * SLICE_BYTES)
    });
    // SAFETY: each of these slices has been handed out.
    let pages = slices.filter_map(|slice| unsafe { Page::starting_at(slice) });
    pages.map(|page| page.blocks_in_use() * page.block_size()).sum()
}
