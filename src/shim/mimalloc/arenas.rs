//! mimalloc's arenas, read while other threads run.
//!
//! mimalloc's own statistics lag by megabytes for each thread, and visiting its heaps is safe only
//! while their threads stand still.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Started;
use super::layout::*;
use super::page::Page;
use crate::shim::window;

unsafe extern "C" {
    fn _mi_subproc_main() -> usize;
    fn mi_bbitmap_try_clearNC(bitmap: usize, first: usize, count: usize) -> bool;
}

/// # Safety
/// The address is that of an aligned word which is never unmapped.
unsafe fn word(address: usize) -> &'static AtomicUsize {
    // SAFETY: passed on to the caller.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

/// An arena's record. Arenas are published complete, and never freed.
#[derive(Clone, Copy)]
struct Arena(usize);

/// Sixty-four slices of an arena, one bit each.
struct Stretch {
    arena: Arena,
    first: usize,
    free: usize,
    /// Handed out since they were last purged.
    dirty: usize,
}

impl Arena {
    fn all(_: Started) -> impl Iterator<Item = Self> {
        // SAFETY: mimalloc has started, so its record of the process is there, with that many arenas.
        unsafe {
            let process = _mi_subproc_main();
            let indices = 0..word(process + PROCESS_ARENA_COUNT).load(Acquire);
            let arenas =
                indices.map(move |index| word(process + PROCESS_ARENAS + 8 * index).load(Acquire));
            arenas.filter(|&arena| arena != 0).map(Self)
        }
    }

    fn field(self, offset: usize) -> &'static AtomicUsize {
        // SAFETY: the offsets are of words in the record.
        unsafe { word(self.0 + offset) }
    }

    fn address_of(self, slice: usize) -> usize {
        self.field(ARENA_START).load(Relaxed) + slice * SLICE_BYTES
    }

    fn stretches(self) -> impl Iterator<Item = Stretch> {
        (0..self.field(ARENA_SLICE_COUNT).load(Relaxed) / 64).map(move |index| {
            let bits = |bitmap, bits| {
                // SAFETY: each bitmap has a bit for every slice.

                unsafe { word(self.field(bitmap).load(Relaxed) + bits + 8 * index) }.load(Relaxed)
            };
            let (free, dirty) = (
                bits(ARENA_FREE_SLICES, FREE_BITMAP_BITS),
                bits(ARENA_DIRTY_SLICES, DIRTY_BITMAP_BITS),
            );
            Stretch { arena: self, first: 64 * index, free, dirty }
        })
    }
}

fn stretches(mimalloc: Started) -> impl Iterator<Item = Stretch> {
    Arena::all(mimalloc).flat_map(Arena::stretches)
}

/// Bytes in slices of each kind.
#[derive(Clone, Copy, Default)]
pub struct Census {
    /// Given to pages, whether or not their blocks are in use.
    pub taken: usize,
    /// Free, but not yet given back to the kernel.
    pub idle: usize,
}

pub fn census(mimalloc: Started) -> Census {
    let bytes = |slices: usize| slices.count_ones() as usize * SLICE_BYTES;
    stretches(mimalloc).fold(Census::default(), |sum, Stretch { free, dirty, .. }| Census {
        taken: sum.taken + bytes(dirty & !free),
        idle: sum.idle + bytes(dirty & free),
    })
}

fn pages(mimalloc: Started) -> impl Iterator<Item = Page> {
    let slices = stretches(mimalloc).flat_map(|Stretch { arena, first, free, dirty }| {
        (0..64)
            .filter(move |bit| (dirty & !free) >> bit & 1 != 0)
            .map(move |bit| arena.address_of(first + bit))
    });
    // SAFETY: each of these slices has been handed out.
    slices.filter_map(|slice| unsafe { Page::starting_at(slice) })
}

/// The bytes in live blocks, in every thread.
pub fn bytes_in_use(mimalloc: Started) -> usize {
    pages(mimalloc).map(|page| page.blocks_in_use() * page.block_size()).sum()
}

/// In a forked child, a new thread gets a lost one's stack and with it its identity. It would then
/// free into the lost thread's pages without atomics, while mimalloc hands them to someone else.
///
/// # Safety
/// The calling thread is the only one.
pub unsafe fn disown_other_threads(mimalloc: Started) {
    // SAFETY: passed on to the caller.
    pages(mimalloc).for_each(|page| unsafe { page.disown_unless_ours() });
}

/// Has the next purge visit every arena, even one where an earlier purge passed over short runs.
pub fn expire_all(mimalloc: Started) {
    Arena::all(mimalloc).for_each(|arena| arena.field(ARENA_PURGE_TIME).store(1, Relaxed));
}

/// Takes all free slices out of use for good, and unmaps them.
pub fn unmap_free_slices(mimalloc: Started) {
    for Stretch { arena, first, mut free, .. } in stretches(mimalloc) {
        while free != 0 {
            let skipped = free.trailing_zeros() as usize;
            let count = (free >> skipped).trailing_ones() as usize;
            free &= usize::MAX.unbounded_shl((skipped + count) as u32);
            // SAFETY: clearing their bits makes the slices ours, just as a purge claims them.
            unsafe {
                if mi_bbitmap_try_clearNC(
                    arena.field(ARENA_FREE_SLICES).load(Relaxed),
                    first + skipped,
                    count,
                ) {
                    let _ = window::vacate(arena.address_of(first + skipped), count * SLICE_BYTES);
                }
            }
        }
    }
}
