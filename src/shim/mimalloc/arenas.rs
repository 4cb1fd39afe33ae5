//! mimalloc's arenas, read while other threads run.
//!
//! mimalloc's own statistics lag by megabytes for each thread, and visiting its heaps is safe only
//! while their threads stand still.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::api::{Started, size_class};
use super::free_lists::ExclusivePage;
use super::layout::*;
use super::page::Page;

unsafe extern "C" {
    pub(super) fn _mi_subproc_main() -> usize;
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
#[derive(Clone, Copy)]
pub struct BitmapWord {
    arena: Arena,
    first: usize,
    pub free: usize,
    /// Handed out since they were last purged.
    pub dirty: usize,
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

    fn word_count(self) -> usize {
        self.field(ARENA_SLICE_COUNT).load(Relaxed) / 64
    }

    /// `index` is less than the count of words.
    fn bitmap_word(self, index: usize) -> BitmapWord {
        let bits = |bitmap, bits| {
            // SAFETY: each bitmap has a bit for every slice.
            unsafe { word(self.field(bitmap).load(Relaxed) + bits + 8 * index) }.load(Relaxed)
        };
        let free = bits(ARENA_FREE_SLICES, FREE_BITMAP_BITS);
        let dirty = bits(ARENA_DIRTY_SLICES, DIRTY_BITMAP_BITS);
        BitmapWord { arena: self, first: 64 * index, free, dirty }
    }

    fn adoptable_pages(self, block_size: usize) -> Option<usize> {
        let class = Some(size_class(block_size)).filter(|&class| class < SIZE_CLASSES)?;
        Some(self.field(ARENA_ADOPTABLE_PAGES + 8 * class).load(Relaxed))
    }
}

pub const WORD_BYTES: usize = 64 * SLICE_BYTES;

impl BitmapWord {
    /// The word for the slice at `address`, if that is in an arena.
    pub fn at(mimalloc: Started, address: usize) -> Option<Self> {
        Arena::all(mimalloc).find_map(|arena| {
            let index = address.wrapping_sub(arena.address_of(0)) / WORD_BYTES;
            (index < arena.word_count()).then(|| arena.bitmap_word(index))
        })
    }

    pub fn address(self) -> usize {
        self.arena.address_of(self.first)
    }

    /// Slices that belong to pages.
    pub fn taken(self) -> usize {
        self.dirty & !self.free
    }

    /// The page that begins in one of the slices, numbered from 0 to 63.
    pub fn page(self, slice: usize) -> Option<Page> {
        (self.taken() >> (slice % 64) & 1 != 0).then_some(())?;
        // SAFETY: the slice has been handed out.
        unsafe { Page::starting_at(self.address() + slice % 64 * SLICE_BYTES) }
    }

    /// Takes the page that begins in a slice, if any thread may adopt it and none is working on it.
    pub fn claim_page(self, slice: usize) -> Option<ExclusivePage<'static>> {
        let page = self.page(slice).filter(|page| page.is_adoptable())?;
        let (bitmap, index) =
            (self.arena.adoptable_pages(page.block_size())?, self.first + slice % 64);
        // SAFETY: the bitmap has a bit for every slice, and is set up before any of them is set.
        // Whoever frees a listed page waits for its bit, so it stays alive while that is clear.
        unsafe {
            let is_listed =
                word(bitmap + DIRTY_BITMAP_BITS + index / 64 * 8).load(Acquire) >> (index % 64) & 1
                    != 0;
            (is_listed && mi_bitmap_clearN(bitmap, index, 1)).then_some(())?;
            let claimed = ExclusivePage::claim(page);
            mi_bitmap_set(bitmap, index);
            claimed
        }
    }

    /// Notes that the free ones among `slices` are resident, although they were never handed out.
    pub fn mark_resident(self, slices: usize) {
        for slice in (0..64).filter(|slice| (slices & self.free & !self.dirty) >> slice & 1 != 0) {
            // SAFETY: the bitmap has a bit for every slice, and this one only makes mimalloc zero more.
            unsafe {
                mi_bitmap_set(
                    self.arena.field(ARENA_DIRTY_SLICES).load(Relaxed),
                    self.first + slice,
                )
            };
        }
    }

    /// Claims each run of `slices`, unless another thread has taken part of it.
    pub fn claim_runs(self, mut slices: usize) -> impl Iterator<Item = Claim> {
        let runs = core::iter::from_fn(move || {
            let skipped = Some(slices.trailing_zeros()).filter(|_| slices != 0)?;
            let count = (slices >> skipped).trailing_ones();
            slices &= usize::MAX.unbounded_shl(skipped + count);
            Some(Claim {
                arena: self.arena,
                first: self.first + skipped as usize,
                count: count as usize,
            })
        });
        // SAFETY: a run lies within one word of the bitmap.
        runs.filter(|run| unsafe {
            mi_bbitmap_try_clearNC(run.bitmap(ARENA_FREE_SLICES), run.first, run.count)
        })
    }
}

/// The words of all arenas, without the first `skipped`.
pub fn bitmap_words(mimalloc: Started, mut skipped: usize) -> impl Iterator<Item = BitmapWord> {
    Arena::all(mimalloc).flat_map(move |arena| {
        let indices = skipped..arena.word_count();
        skipped = skipped.saturating_sub(indices.end);
        indices.map(move |index| arena.bitmap_word(index))
    })
}

/// Bytes in slices of each kind.
#[derive(Clone, Copy, Default)]
pub struct ArenaStatistics {
    /// Given to pages, whether or not their blocks are in use.
    pub taken: usize,
    /// Free, but not yet given back to the kernel.
    pub idle: usize,
}

pub fn statistics(mimalloc: Started) -> ArenaStatistics {
    let bytes = |slices: usize| slices.count_ones() as usize * SLICE_BYTES;
    bitmap_words(mimalloc, 0).fold(
        ArenaStatistics::default(),
        |sum, BitmapWord { free, dirty, .. }| ArenaStatistics {
            taken: sum.taken + bytes(dirty & !free),
            idle: sum.idle + bytes(dirty & free),
        },
    )
}

/// Every page, with its arena and its first slice.
fn pages(mimalloc: Started) -> impl Iterator<Item = (Page, Arena, usize)> {
    bitmap_words(mimalloc, 0).filter(|word| word.taken() != 0).flat_map(|word| {
        (0..64).filter_map(move |slice| Some((word.page(slice)?, word.arena, word.first + slice)))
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
        // SAFETY: passed on to the caller. The bitmap has a bit for every slice.
        unsafe {
            // A new thread gets a lost one's stack, and with it its identity.
            page.disown_unless_ours();
            // A thread unlists a page before it claims it, and a free waits for one or the other.
            if page.is_adoptable()
                && let Some(bitmap) = arena.adoptable_pages(page.block_size())
            {
                mi_bitmap_set(bitmap, slice);
            }
        }
    }
}

/// Free slices that the shim has taken out of use, just as mimalloc's own purge does.
pub struct Claim {
    arena: Arena,
    first: usize,
    count: usize,
}

impl Claim {
    pub fn range(&self) -> Range<usize> {
        self.arena.address_of(self.first)..self.arena.address_of(self.first + self.count)
    }

    fn bitmap(&self, offset: usize) -> usize {
        self.arena.field(offset).load(Relaxed)
    }

    /// # Safety
    /// The slices read as zeros, or are never released.
    pub unsafe fn mark_clean(&self) {
        for offset in [ARENA_DIRTY_SLICES, ARENA_PURGE_SLICES] {
            // SAFETY: the slices are ours, and the caller vouches for their contents.
            unsafe { mi_bitmap_clearN(self.bitmap(offset), self.first, self.count) };
        }
    }

    /// # Safety
    /// The slices are still mapped.
    pub unsafe fn release(self) {
        // SAFETY: they were free when claimed, and nothing has used them since.
        unsafe { mi_bbitmap_setN(self.bitmap(ARENA_FREE_SLICES), self.first, self.count) };
    }
}
