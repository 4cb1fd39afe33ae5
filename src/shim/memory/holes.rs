//! Discarding the kernel pages between a page's live blocks, and putting those blocks back in service.

use core::sync::atomic::Ordering::Relaxed;

use super::accounts::GROWN;
use super::mapping;
use super::policy::STEP_BYTES;
use super::policy::holes::Holes;
use super::ranges::{self, Slice};
use crate::shim::mimalloc::free_lists::{BlockSet, ExclusivePage, Geometry};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;

/// A page's entries in the table of slices.
#[derive(Clone, Copy)]
pub struct HoleMap(&'static [Slice]);

impl HoleMap {
    pub fn of(page: Page) -> Option<Self> {
        ranges::slices(page.start(), page.shared_bytes()?).map(Self)
    }

    pub fn holes(self) -> Holes {
        let shift = sys::page_size().trailing_zeros();
        let add = |bits: u128, slice: &Slice| {
            bits << (SLICE_BYTES >> shift) | u128::from(slice.holes.load(Relaxed))
        };
        Holes { bits: self.0.iter().rev().fold(0, add), shift }
    }

    fn set_holes(self, Holes { mut bits, shift }: Holes) {
        for slice in self.0 {
            slice.holes.store((bits & !(u128::MAX << (SLICE_BYTES >> shift))) as u16, Relaxed);
            bits >>= SLICE_BYTES >> shift;
        }
    }

    pub fn live_when_searched(self) -> usize {
        self.0.first().map_or(0, |slice| slice.live_when_searched.load(Relaxed).into())
    }

    fn set_live_when_searched(self, live: usize) {
        self.0.first().inspect(|slice| slice.live_when_searched.store(live as u16, Relaxed));
    }

    /// Reading first keeps most of the table from ever being resident.
    pub fn clear(self) {
        if self.live_when_searched() != 0 {
            self.set_live_when_searched(0);
            self.0.iter().for_each(|slice| slice.holes.store(0, Relaxed));
        }
    }
}

pub struct Search {
    pub geometry: Geometry,
    pub hole_bytes: usize,
    /// The part of that which was not a hole before.
    pub discarded: usize,
}

/// Discards all that it can of a page.
pub fn punch(page: &mut ExclusivePage) -> Option<Search> {
    let (geometry, map) = (page.geometry()?, HoleMap::of(page.page())?);
    let (earlier, blocks) = (map.holes(), 0..geometry.count);
    let mut free = BlockSet::EMPTY;
    if earlier.bits != 0 {
        blocks
            .clone()
            .filter(|&block| earlier.hide(geometry, block))
            .for_each(|block| _ = free.insert(block));
    }
    page.find_free_blocks(geometry, &mut free)?;
    let live = page.page().blocks_in_use();
    map.set_live_when_searched(live);
    let holes = Holes::between(&free, geometry, earlier.shift);
    let mut search = Search { geometry, hole_bytes: holes.bytes(), discarded: 0 };
    if holes.bits & !earlier.bits == 0 || live == geometry.count {
        return Some(search);
    }
    let listed = blocks.filter(|&block| free.contains(block) && !holes.hide(geometry, block));
    // SAFETY: the blocks were on the lists or in holes, and `between` leaves one of them listed.
    unsafe { page.replace_lists(geometry, listed) };
    // With every block listed, nothing would tell us when the holes were used again.
    map.set_holes(Holes {
        bits: if page.page().has_unlisted_blocks() { holes.bits } else { 0 },
        ..holes
    });
    let start = page.page().start();
    // SAFETY: no live block and no link lies in a hole, and nobody can allocate from the page.
    let discard = |run: core::ops::Range<usize>| unsafe {
        mapping::discard(start + run.start..start + run.end)
    };
    if holes.runs_beyond(earlier).try_for_each(discard).is_ok() {
        search.discarded = Holes { bits: holes.bits & !earlier.bits, ..holes }.bytes();
    }
    Some(search)
}

/// Lists the blocks in a page's holes again, now that their size needs room.
///
/// # Safety
/// The caller has a live block in the page, and is inside a [call](super::threads::Call).
#[cold]
pub unsafe fn relist(page: Page) -> Option<()> {
    // SAFETY: passed on to the caller.
    let mut exclusive = unsafe { ExclusivePage::holding_block(page) }?;
    let (geometry, map) = (exclusive.geometry()?, HoleMap::of(page)?);
    let holes = map.holes();
    let unlisted = (0..geometry.count).filter(|&block| holes.hide(geometry, block));
    // SAFETY: a block whose link is in a hole is free and on no list.
    unsafe { exclusive.add_to_lists(geometry, unlisted) };
    map.clear();
    GROWN.raise(holes.bytes(), STEP_BYTES);
    Some(())
}
