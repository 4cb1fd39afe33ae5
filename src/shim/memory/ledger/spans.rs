//! Spans: blocks longer than a kernel page, each placed in the gap that fits it best.
//!
//! Free neighbours merge, as in glibc, so that no size class strands memory. The arena also follows
//! glibc's two rules for giving memory back, only to know which free pages are surplus.

use core::ops::Range;

use super::budget::MOST_UNTRIMMED;
pub use super::gaps::size_of_block;
use super::gaps::{CELL_BYTES, Gaps, Id, UNIT};
use super::handout::{Handout, Order};
use super::kernel::Kernel;
use super::{Ledger, MIB, overlap, touched_pages, whole_pages};

// A block's flags.
const IS_LIVE: usize = 1;
/// glibc would have given it a mapping of its own.
const IS_MAPPED: usize = 2;

const CACHE_SLOTS: usize = 16;
const MOST_CACHED_BYTES: usize = 4 * MIB;

/// glibc's `M_MMAP_THRESHOLD` and `M_TRIM_THRESHOLD`.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub mapping: usize,
    pub trim: usize,
}

impl Thresholds {
    /// glibc raises both whenever a block with a mapping of its own is freed.
    pub fn after_freeing_mapped(largest: usize) -> Self {
        const INITIAL: usize = 128 << 10;
        Self {
            mapping: INITIAL.max(largest + 1),
            trim: (2 * largest).clamp(INITIAL, MOST_UNTRIMMED),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// From [`block_bytes`].
    pub bytes: usize,
    /// A power of two.
    pub alignment: usize,
    /// The gap that it should go in, if it is expected to grow.
    pub room: usize,
}

/// The length of the block for a request.
#[inline(always)]
pub fn block_bytes(size: usize, alignment: usize) -> usize {
    let bytes = size.max(CELL_BYTES).next_multiple_of(UNIT);
    // Neighbours of a round size would all compete for the same sets of the processor's cache.
    if bytes.is_multiple_of(1024) && alignment <= UNIT { bytes + UNIT } else { bytes }
}

/// The block was not live.
#[derive(Debug, PartialEq, Eq)]
pub struct NotLive;

pub struct Spans {
    pub ledger: Ledger,
    gaps: Gaps,
    /// Where glibc's heap would end.
    program_break: usize,
    live_bytes: usize,
    /// The latest blocks to be freed, which have not merged yet, and their lengths. Most requests
    /// are for a size that has just been freed.
    cached: [u32; CACHE_SLOTS],
    cached_lengths: [u32; CACHE_SLOTS],
    cached_bytes: usize,
    next_victim: usize,
}

impl Spans {
    /// All zeros, and without room for anything until it is placed.
    pub const NOWHERE: Self = Self {
        ledger: Ledger::new(0..0),
        gaps: Gaps::NOWHERE,
        program_break: 0,
        live_bytes: 0,
        cached: [0; _],
        cached_lengths: [0; _],
        cached_bytes: 0,
        next_victim: 0,
    };

    /// Call this once. See [`Ledger::new`].
    pub fn place(&mut self, addresses: Range<usize>) {
        self.gaps.place(&addresses);
        self.program_break = addresses.start;
        self.ledger = Ledger::new(addresses);
    }

    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// A block that was freed lately, and is at most an eighth too long.
    #[inline(always)]
    pub fn reuse(&mut self, shape: Shape) -> Option<Range<usize>> {
        let bytes =
            Some(shape.bytes).filter(|&it| it <= MOST_CACHED_BYTES && shape.room == 0)? as u32;
        // Without a branch for each slot, which the processor could not predict.
        let fits = |(slot, &length): (usize, &u32)| {
            u32::from(length.wrapping_sub(bytes) <= bytes / 8) << slot
        };
        let slot = self
            .cached_lengths
            .iter()
            .enumerate()
            .map(fits)
            .fold(0, |all, one| all | one)
            .trailing_zeros();
        let id = *self.cached.get(slot as usize)? as Id;
        let block = Some(self.gaps.block(id)).filter(|it| it.start & (shape.alignment - 1) == 0)?;
        self.evict(slot as usize);
        self.live_bytes += block.len();
        self.gaps.flags(id).set(self.gaps.flags(id).get() | IS_LIVE);
        Some(block)
    }

    pub fn allocate(
        &mut self,
        shape: Shape,
        order: Order,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Option<Handout> {
        // If barely used blocks keep starting at the same few places, so few pages are ever touched.
        let lattice =
            if self.ledger.density.is_sparse() { 1 << shape.bytes.max(1).ilog2() } else { 1 };
        let widest = shape.alignment.max(lattice);
        let place = |gap: Range<usize>| {
            // Blocks may be filled after all, and then the rest of a begun page is wasted.
            let is_cheap = gap.start.wrapping_neg() % CELL_BYTES <= shape.bytes / 4;
            let alignment = if is_cheap { widest } else { shape.alignment };
            let start = gap.start.checked_add(alignment - 1)? & !(alignment - 1);
            Some(start..start.checked_add(shape.bytes)?).filter(|block| block.end <= gap.end)
        };
        let find = |gaps: &Gaps| {
            let fit = |bytes| gaps.find(bytes).and_then(|id| Some((id, place(gaps.gap(id))?)));
            let bytes = shape.bytes.max(shape.room);
            fit(bytes).or_else(|| (widest > UNIT).then(|| fit(bytes + widest - UNIT))?)
        };
        self.gaps.reserve(kernel)?;
        let mut found = find(&self.gaps);
        if found.is_none() && (self.cached_bytes >= shape.bytes || shape.bytes >= MIB) {
            self.flush(thresholds, kernel);
            found = find(&self.gaps);
        }
        let (before, block) = match found {
            Some(found) => found,
            None => {
                let last = self.top(kernel)?;
                (last, place(self.gaps.gap(last))?)
            }
        };
        self.ledger.reach(block.end, kernel)?;
        let id = self.gaps.insert(before, &block, kernel)?;
        self.gaps
            .flags(id)
            .set(IS_LIVE | if shape.bytes >= thresholds.mapping { IS_MAPPED } else { 0 });
        Some(self.take(block, order, kernel))
    }

    #[inline(always)]
    fn take(&mut self, bytes: Range<usize>, order: Order, kernel: &mut impl Kernel) -> Handout {
        self.live_bytes += bytes.len();
        self.program_break = self.program_break.max(bytes.end);
        self.ledger.take(bytes, order, kernel)
    }

    /// The block after which the arena grows.
    fn top(&mut self, kernel: &mut impl Kernel) -> Option<Id> {
        if self.gaps.is_lost(self.gaps.last()) {
            // A block that is never freed keeps new gaps from merging with the lost one.
            let fence = self.ledger.end..self.ledger.end + kernel.page_bytes();
            self.ledger.reach(fence.end, kernel)?;
            self.gaps.insert(self.gaps.last(), &fence, kernel)?;
            self.gaps.reserve(kernel)?;
        }
        Some(self.gaps.last())
    }

    #[inline(always)]
    fn live_at(&self, address: usize) -> Result<Id, NotLive> {
        self.gaps
            .starting_at(address)
            .filter(|&id| self.gaps.flags(id).get() & IS_LIVE != 0)
            .ok_or(NotLive)
    }

    pub fn is_mapped(&self, address: usize) -> bool {
        self.live_at(address).is_ok_and(|id| self.gaps.flags(id).get() & IS_MAPPED != 0)
    }

    /// Returns the block's length if glibc would have unmapped it, and otherwise zero.
    #[inline(always)]
    pub fn free(
        &mut self,
        address: usize,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Result<usize, NotLive> {
        let id = self.live_at(address)?;
        let (flags, length) = (self.gaps.flags(id).get(), self.gaps.block(id).len());
        self.gaps.flags(id).set(flags & !IS_LIVE);
        self.live_bytes -= length;
        // The cache holds no more than glibc leaves untrimmed, and nothing that would pin a long gap.
        let most = thresholds.trim.min(MOST_CACHED_BYTES);
        while flags & IS_MAPPED == 0
            && length <= most
            && self.gaps.gap(self.gaps.before(id)).len() <= most
        {
            let is_empty = |(slot, &length): (usize, &u32)| u32::from(length == 0) << slot;
            let empty =
                self.cached_lengths.iter().enumerate().map(is_empty).fold(0, |all, one| all | one);
            if empty != 0 && self.cached_bytes + length <= most {
                let slot = empty.trailing_zeros() as usize % CACHE_SLOTS;
                (self.cached[slot], self.cached_lengths[slot]) = (id as u32, length as u32);
                self.cached_bytes += length;
                return Ok(0);
            }
            self.next_victim = (self.next_victim + 1) % CACHE_SLOTS;
            if let Some(evicted) = self.evict(self.next_victim) {
                self.merge_and_flush(evicted, thresholds, kernel);
            }
        }
        self.merge_and_flush(id, thresholds, kernel);
        Ok(if flags & IS_MAPPED != 0 { length } else { 0 })
    }

    #[inline(always)]
    fn evict(&mut self, slot: usize) -> Option<Id> {
        let length = core::mem::take(self.cached_lengths.get_mut(slot)?) as usize;
        self.cached_bytes -= length;
        (length != 0).then(|| self.cached[slot] as Id)
    }

    #[inline(never)]
    fn merge_and_flush(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) {
        if self.merge(id, thresholds, kernel) {
            self.flush(thresholds, kernel);
        }
    }

    /// Merges the cached blocks with their neighbours.
    pub fn flush(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        for slot in 0..CACHE_SLOTS {
            if let Some(id) = self.evict(slot) {
                self.merge(id, thresholds, kernel);
            }
        }
    }

    /// Returns whether that has made a gap that glibc might trim.
    #[inline(never)]
    fn merge(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        let (before, block) = (self.gaps.before(id), self.gaps.block(id));
        let is_mapped = self.gaps.flags(id).get() & IS_MAPPED != 0;
        self.gaps.remove(id);
        self.ledger.spot_check(&block, kernel);
        self.give(block, self.gaps.gap(before), is_mapped, thresholds, kernel)
    }

    /// `bytes` have become part of `gap`.
    #[inline(always)]
    fn give(
        &mut self,
        bytes: Range<usize>,
        gap: Range<usize>,
        is_mapped: bool,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> bool {
        let is_top = gap.end == usize::MAX;
        let page = kernel.page_bytes();
        let free_pages = whole_pages(&(gap.start..gap.end.min(self.ledger.end)), page);
        let pages_of = |bytes| overlap(&touched_pages(&bytes, page), &free_pages);
        self.ledger.give(&pages_of(bytes.clone()));
        if is_mapped {
            let is_aligned = (bytes.start | bytes.end).is_multiple_of(page);
            self.ledger.renew(&pages_of(bytes.clone()), is_aligned, kernel);
            self.ledger.call_surplus(&pages_of(bytes.clone()));
        }
        let gap = gap.start..gap.end.min(self.program_break);
        let is_long = gap.len() > thresholds.trim;
        if is_long && is_top {
            self.ledger.call_surplus(&pages_of(gap.clone()));
            self.program_break = gap.start;
        } else if is_long {
            // A side that was long before has been through this already.
            let start =
                if bytes.start - gap.start > thresholds.trim { bytes.start } else { gap.start };
            let end = if gap.end - bytes.end > thresholds.trim { bytes.end } else { gap.end };
            self.ledger.call_empty_ranges_surplus(&(start..end));
        }
        is_long
    }

    /// Changes a block's length without moving it, if there is room. A longer one needs the
    /// handout, which is of its new part, to be finished.
    pub fn resize(
        &mut self,
        address: usize,
        length: usize,
        order: Order,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Option<Handout> {
        let id = self.live_at(address).ok()?;
        let (old_end, end) = (self.gaps.block(id).end, address + length);
        if end <= old_end {
            self.gaps.resize(id, length);
            self.live_bytes -= old_end - end;
            let is_mapped = self.gaps.flags(id).get() & IS_MAPPED != 0;
            self.give(end..old_end, self.gaps.gap(id), is_mapped, thresholds, kernel);
            return Some(Handout::again(end..end, false));
        }
        // The block that it was copied from, or a neighbour's, may be in the way.
        if end > self.gaps.gap(id).end && self.cached_bytes > 0 {
            self.flush(thresholds, kernel);
        }
        (end <= self.gaps.gap(id).end && !self.gaps.is_lost(id)).then_some(())?;
        self.ledger.reach(end, kernel)?;
        self.gaps.resize(id, length);
        let flags = self.gaps.flags(id);
        flags.set(flags.get() | if length >= thresholds.mapping { IS_MAPPED } else { 0 });
        Some(self.take(old_end..end, order, kernel))
    }

    /// Unmaps all that is free, for good, and returns its length.
    pub fn unmap_free_pages(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) -> usize {
        self.flush(thresholds, kernel);
        self.gaps.lose_all();
        self.ledger.unmap_free_pages(kernel)
    }
}
