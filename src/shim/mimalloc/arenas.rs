//! mimalloc's arenas, read while other threads run.
//!
//! mimalloc's own statistics lag by megabytes for each thread, and visiting its heaps is safe only
//! while their threads stand still.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use super::layout::*;
use super::page::Page;
use super::{Started, size_class};
use crate::shim::{pages, window};

unsafe extern "C" {
    fn _mi_subproc_main() -> usize;
    fn mi_bitmap_set(bitmap: usize, index: usize) -> bool;
    fn mi_bitmap_clearN(bitmap: usize, first: usize, count: usize) -> bool;
    fn mi_bbitmap_setN(bitmap: usize, first: usize, count: usize) -> bool;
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

/// Every page, with its arena and its first slice.
fn pages(mimalloc: Started) -> impl Iterator<Item = (Page, Arena, usize)> {
    let slices = stretches(mimalloc).flat_map(|Stretch { arena, first, free, dirty }| {
        (0..64)
            .filter(move |bit| (dirty & !free) >> bit & 1 != 0)
            .map(move |bit| (arena, first + bit))
    });
    slices.filter_map(|(arena, slice)| {
        // SAFETY: each of these slices has been handed out.
        unsafe { Page::starting_at(arena.address_of(slice)) }.map(|page| (page, arena, slice))
    })
}

/// The bytes in live blocks, in every thread.
pub fn bytes_in_use(mimalloc: Started) -> usize {
    pages(mimalloc).map(|(page, ..)| page.blocks_in_use() * page.block_size()).sum()
}

/// Makes a forked child safe from the threads that it lost, wherever in mimalloc they were.
///
/// # Safety
/// The calling thread is the only one.
pub unsafe fn forget_other_threads(mimalloc: Started) {
    for (page, arena, slice) in pages(mimalloc) {
        // SAFETY: passed on to the caller. A page on offer has a size class with a bitmap.
        unsafe {
            // A new thread gets a lost one's stack, and with it its identity.
            page.disown_unless_ours();
            // A thread unlists a page before it claims it, and a free waits for one or the other.
            if page.is_on_offer() {
                let bitmap = arena.field(ARENA_PAGES_ON_OFFER + 8 * size_class(page.block_size()));
                mi_bitmap_set(bitmap.load(Relaxed), slice);
            }
        }
    }
}

/// Free slices that the shim has taken out of use, just as mimalloc's own purge does.
struct Claim {
    arena: Arena,
    first: usize,
    count: usize,
}

impl Claim {
    fn range(&self) -> Range<usize> {
        self.arena.address_of(self.first)..self.arena.address_of(self.first + self.count)
    }

    fn bitmap(&self, offset: usize) -> usize {
        self.arena.field(offset).load(Relaxed)
    }

    /// # Safety
    /// The slices read as zeros, or are never released.
    unsafe fn mark_clean(&self) {
        for offset in [ARENA_DIRTY_SLICES, ARENA_PURGE_SLICES] {
            // SAFETY: the slices are ours, and the caller vouches for their contents.
            unsafe { mi_bitmap_clearN(self.bitmap(offset), self.first, self.count) };
        }
    }

    /// # Safety
    /// The slices are still mapped.
    unsafe fn release(self) {
        // SAFETY: they were free when claimed, and nothing has used them since.
        unsafe { mi_bbitmap_setN(self.bitmap(ARENA_FREE_SLICES), self.first, self.count) };
    }
}

/// Claims each run of the slices that `choose` picks, unless another thread has taken part of it.
fn claim_runs(
    mimalloc: Started,
    choose: impl Fn(&Stretch) -> usize,
) -> impl Iterator<Item = Claim> {
    let runs = stretches(mimalloc).flat_map(move |stretch| {
        let mut left = choose(&stretch);
        core::iter::from_fn(move || {
            let skipped = Some(left.trailing_zeros()).filter(|_| left != 0)?;
            let count = (left >> skipped).trailing_ones();
            left &= usize::MAX.unbounded_shl(skipped + count);
            Some(Claim {
                arena: stretch.arena,
                first: stretch.first + skipped as usize,
                count: count as usize,
            })
        })
    });
    // SAFETY: a run lies within one word of the bitmap.
    runs.filter(|run| unsafe {
        mi_bbitmap_try_clearNC(run.bitmap(ARENA_FREE_SLICES), run.first, run.count)
    })
}

/// Gives idle slices back to the kernel, in aligned units of `unit_bytes`, and returns whether there
/// were any. mimalloc's own purge falls back to single slices, which splits huge pages.
pub fn purge(mimalloc: Started, unit_bytes: usize) -> bool {
    let width = (unit_bytes / SLICE_BYTES).clamp(1, 64);
    let whole_units = |&Stretch { free, dirty, .. }: &Stretch| {
        let units = (0..64).step_by(width).map(|shift| usize::MAX >> (64 - width) << shift);
        units.filter(|unit| free & unit == *unit && dirty & unit != 0).sum()
    };
    claim_runs(mimalloc, whole_units).fold(false, |any, claim| {
        // SAFETY: the slices are free, and are marked clean only if the kernel has made them zeros.
        unsafe {
            let purged = pages::discard(claim.range()).is_ok();
            if purged {
                claim.mark_clean();
            }
            claim.release();
            any || purged
        }
    })
}

/// Takes free slices out of use for good, and unmaps them.
pub fn unmap_free_slices(mimalloc: Started) {
    // Each hole splits a mapping, and a process may have 65,530.
    const MOST_HOLES: i32 = 16_384;
    static HOLES: AtomicI32 = AtomicI32::new(0);
    let affordable = |&Stretch { free, dirty, .. }: &Stretch| {
        // Whole stretches are too few to matter.
        let holes = |gone: usize| (gone & !(gone << 1)).count_ones() as i32 - i32::from(gone == !0);
        let gone = !free & !dirty;
        let more = holes(gone | free) - holes(gone);
        let fits = more <= 0 || HOLES.load(Relaxed) < MOST_HOLES;
        HOLES.fetch_add(if fits { more } else { 0 }, Relaxed);
        if fits { free } else { 0 }
    };
    for claim in claim_runs(mimalloc, affordable) {
        // SAFETY: the slices are free, and stay claimed unless they stay mapped.
        unsafe {
            match window::vacate(claim.range().start, claim.range().len()) {
                Ok(()) => claim.mark_clean(),
                Err(_) => claim.release(),
            }
        }
    }
}
