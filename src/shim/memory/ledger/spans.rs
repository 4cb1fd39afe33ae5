//! Spans: blocks longer than a kernel page, each placed in the gap that fits it best.
//!
//! Free neighbours merge, as in glibc, so that no size class strands memory. The arena also follows
//! glibc's two rules for giving memory back, only to know which free pages are surplus.

use core::ops::Range;

use super::bins;
use super::budget::MOST_UNTRIMMED;
use super::cache::Cache;
pub use super::gaps::size_of_block;
use super::gaps::{CELL_BYTES, Gaps, Id, UNIT};
use super::handout::{Handout, Order};
use super::kernel::Kernel;
use super::{Ledger, MIB, overlap, touched_pages, whole_pages};

// A block's flags.
const IS_LIVE: usize = 1;
/// glibc would have given it a mapping of its own.
const IS_MAPPED: usize = 2;

const MOST_CACHED: usize = 16;
const MOST_CACHED_BYTES: usize = 4 * MIB;
/// Barely used blocks hold little, and cost no fault as long as each starts where it did before. So
/// a sparse arena caches many short ones: as many as one call has the time to merge.
const MOST_CACHED_SPARSE: usize = 8192;
const SHORT_BYTES: usize = 128 << 10;
const ARRAY_BYTES: usize = 2 * SHORT_BYTES;

/// The first two are glibc's `M_MMAP_THRESHOLD` and `M_TRIM_THRESHOLD`.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub mapping: usize,
    pub trim: usize,
    /// The cache may hold this much whatever glibc would, and does not merge it to avoid growth.
    pub leeway: usize,
}

impl Thresholds {
    /// Enough for the state of a compressor that is set up for each request.
    pub const LEEWAY: usize = 512 << 10;

    /// glibc raises both whenever a block with a mapping of its own is freed.
    pub fn after_freeing_mapped(largest: usize) -> Self {
        const INITIAL: usize = 128 << 10;
        Self {
            mapping: INITIAL.max(largest + 1),
            trim: (2 * largest).clamp(INITIAL, MOST_UNTRIMMED),
            leeway: Self::LEEWAY,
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

/// A block that is neither live nor free yet.
#[must_use]
pub struct Freed(Id);

pub struct Spans {
    pub ledger: Ledger,
    gaps: Gaps,
    /// Where glibc's heap would end.
    program_break: usize,
    live_bytes: usize,
    cache: Cache,
}

impl Spans {
    /// All zeros, and without room for anything until it is placed.
    pub const NOWHERE: Self = Self {
        ledger: Ledger::new(0..0),
        gaps: Gaps::NOWHERE,
        program_break: 0,
        live_bytes: 0,
        cache: Cache::EMPTY,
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

    /// The part of the ledger's used bytes that is really free surplus.
    pub fn cached_surplus(&self) -> usize {
        self.cache.surplus
    }

    /// A block that was freed lately.
    #[inline(always)]
    pub fn reuse(&mut self, shape: Shape, is_zeroed: bool) -> Option<Handout> {
        // Clearing many barely used blocks would make all of them resident.
        (shape.room == 0 && !(is_zeroed && self.cache.bytes > MOST_CACHED_BYTES)).then_some(())?;
        let id = self.cache.take(shape.bytes, shape.alignment, &self.gaps)?;
        self.live_bytes += self.gaps.length(id);
        self.gaps.flags(id).set(self.gaps.flags(id).get() | IS_LIVE);
        Some(Handout::again(self.gaps.block(id), is_zeroed))
    }

    pub fn allocate(
        &mut self,
        mut shape: Shape,
        order: Order,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Option<Handout> {
        let flags = IS_LIVE | if shape.bytes >= thresholds.mapping { IS_MAPPED } else { 0 };
        let keeps_cache = self.ledger.knows_what_is_resident() && !order.is_zeroed;
        if keeps_cache && shape.bytes < SHORT_BYTES {
            // It will then suit any request of its bin.
            shape.bytes = bins::round_up(shape.bytes);
        }
        // If barely used blocks keep starting at the same few places, so few pages are ever touched.
        let is_sparse = self.ledger.density.is_sparse();
        let lattice = if is_sparse { 1 << shape.bytes.max(1).ilog2() } else { 1 };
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
        // Cached arrays would cut up the gaps, and send a loop through more memory than the processor's cache holds.
        if shape.bytes >= ARRAY_BYTES && !is_sparse {
            while self.evict(ARRAY_BYTES, thresholds, kernel) {}
        }
        let mut found = find(&self.gaps);
        let may_help = self.cache.bytes >= shape.bytes.max(thresholds.leeway) || shape.bytes >= MIB;
        // Growth costs little where blocks are barely used, and a loop then finds all its lengths cached.
        let has_few_bare = self.ledger.long_density.is_bare() && self.cache.surplus == 0;
        let may_grow = keeps_cache && (shape.bytes <= SHORT_BYTES || has_few_bare);
        if found.is_none() && may_help && !may_grow {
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
        self.gaps.flags(id).set(flags);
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
        self.gaps.starting_at(address).filter(|&id| self.is_live(id)).ok_or(NotLive)
    }

    #[inline(always)]
    fn is_live(&self, id: Id) -> bool {
        self.gaps.flags(id).get() & IS_LIVE != 0
    }

    pub fn is_mapped(&self, address: usize) -> bool {
        self.live_at(address).is_ok_and(|id| self.gaps.flags(id).get() & IS_MAPPED != 0)
    }

    /// Most blocks go straight to the cache. Any other is returned, and must be [released](Self::release).
    #[inline(always)]
    pub fn free(
        &mut self,
        address: usize,
        thresholds: Thresholds,
    ) -> Result<Option<Freed>, NotLive> {
        let id = self.live_at(address)?;
        self.gaps.flags(id).set(self.gaps.flags(id).get() & !IS_LIVE);
        self.live_bytes -= self.gaps.length(id);
        let most = self.most_cached(thresholds);
        let is_cached = self.may_cache(id, most) && self.cache_if_room(id, most);
        Ok((!is_cached).then_some(Freed(id)))
    }

    /// glibc leaves `trim` bytes untrimmed, so they are no surplus. But nothing hurries to return
    /// cached blocks, so only barely used ones may have it all.
    #[inline(always)]
    fn most_cached(&self, thresholds: Thresholds) -> usize {
        let is_bare = self.ledger.long_density.is_bare();
        let most = if is_bare { MOST_UNTRIMMED } else { MOST_CACHED_BYTES };
        thresholds.trim.max(thresholds.leeway).min(most)
    }

    /// No block may pin a longer gap.
    #[inline(always)]
    fn may_cache(&self, id: Id, most: usize) -> bool {
        self.gaps.flags(id).get() & IS_MAPPED == 0
            && self.gaps.length(id).max(self.gaps.length_before(id)) <= most
    }

    #[inline(always)]
    fn cache_if_room(&mut self, id: Id, most: usize) -> bool {
        let has_room =
            self.cache.count < MOST_CACHED && self.cache.bytes + self.gaps.length(id) <= most;
        if has_room {
            self.cache.push(id, 0, &self.gaps);
        }
        has_room
    }

    /// Returns the block's length if glibc would have unmapped it, and otherwise zero. `most_surplus`
    /// limits [`Self::cached_surplus`].
    #[inline(always)]
    pub fn release(
        &mut self,
        Freed(id): Freed,
        most_surplus: impl FnOnce() -> usize,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> usize {
        let (is_mapped, block) = (self.gaps.flags(id).get() & IS_MAPPED != 0, self.gaps.block(id));
        if !is_mapped && block.len() > MOST_CACHED_BYTES / 2 {
            self.ledger.audit_first_freed(&block, kernel);
        }
        self.ledger.spot_check(&block, kernel);
        let room = if self.ledger.knows_what_is_resident() { most_surplus() } else { 0 };
        if self.cache.surplus > room {
            self.flush(thresholds, kernel);
        }
        let most = self.most_cached(thresholds);
        while self.may_cache(id, most) {
            if self.cache_if_room(id, most) {
                return 0;
            }
            let start =
                touched_pages(&(block.start..block.start + CELL_BYTES), kernel.page_bytes());
            if self.cache.surplus + start.len() <= room
                && block.len() <= SHORT_BYTES
                && self.cache.count < MOST_CACHED_SPARSE
            {
                self.ledger.doubt(&whole_pages(&(start.end..block.end), kernel.page_bytes()));
                self.cache.push(id, start.len(), &self.gaps);
                return 0;
            }
            // No one block is worth a place that a barely used one has.
            if self.cache.surplus > 0 || !self.evict(0, thresholds, kernel) {
                break;
            }
        }
        if self.merge(id, thresholds, kernel) {
            self.flush(thresholds, kernel);
        }
        if is_mapped { block.len() } else { 0 }
    }

    /// Merges a cached block of about this length or more, and returns whether there was one.
    #[inline(never)]
    fn evict(&mut self, least: usize, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        let Some(id) = self.cache.evict(least, &self.gaps) else { return false };
        if self.merge_cached(id, thresholds, kernel) {
            self.flush(thresholds, kernel);
        }
        true
    }

    /// Call this once in a period. Barely used blocks stay cached while most of them are reused.
    pub fn age_cache(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        if self.cache.surplus == 0 || 2 * self.cache.least_count > self.cache.count {
            self.flush(thresholds, kernel);
        }
        self.cache.least_count = self.cache.count;
    }

    /// Call this when the heap grows elsewhere. Long blocks that were barely used may have been filled since.
    pub fn shrink_cache(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        if self.cache.bytes > MOST_CACHED_BYTES {
            while self.evict(ARRAY_BYTES, thresholds, kernel) {}
        }
    }

    /// Merges the cached blocks with their neighbours.
    pub fn flush(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        while let Some(id) = self.cache.evict(0, &self.gaps) {
            self.merge_cached(id, thresholds, kernel);
        }
    }

    #[inline(always)]
    fn merge_cached(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        // Those that count as surplus have had their check.
        if self.gaps.cached(id).surplus.get() == 0 {
            self.ledger.spot_check(&self.gaps.block(id), kernel);
        }
        self.merge(id, thresholds, kernel)
    }

    /// Returns whether that has made a gap that glibc might trim.
    #[inline(never)]
    fn merge(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        let (before, block) = (self.gaps.before(id), self.gaps.block(id));
        let is_mapped = self.gaps.flags(id).get() & IS_MAPPED != 0;
        self.gaps.remove(id);
        self.give(block, before, is_mapped, thresholds, kernel)
    }

    /// `bytes` have become part of the gap after `before`.
    #[inline(always)]
    fn give(
        &mut self,
        bytes: Range<usize>,
        before: Id,
        is_mapped: bool,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> bool {
        let gap = self.gaps.gap(before);
        let is_top = gap.end == usize::MAX;
        let page = kernel.page_bytes();
        let free_pages = whole_pages(&(gap.start..gap.end.min(self.ledger.end)), page);
        let pages_of = |bytes| overlap(&touched_pages(&bytes, page), &free_pages);
        self.ledger.give(&pages_of(bytes.clone()));
        if is_mapped {
            let is_aligned = (bytes.start | bytes.end).is_multiple_of(page);
            self.ledger.renew(&pages_of(bytes.clone()), is_aligned, kernel);
            self.ledger.call_surplus(&pages_of(bytes.clone()));
        } else if self.gaps.flags(self.gaps.after(before)).get() & IS_MAPPED != 0 {
            // glibc's heap would not have the next block, and so may end here.
            self.ledger.call_surplus(&pages_of(gap.start..bytes.end));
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
            self.give(end..old_end, id, is_mapped, thresholds, kernel);
            return Some(Handout::again(end..end, false));
        }
        // The block that it was copied from, or a neighbour's, may be in the way.
        if end > self.gaps.gap(id).end && !self.is_live(self.gaps.after(id)) {
            self.flush(thresholds, kernel);
        }
        (end <= self.gaps.gap(id).end && !self.gaps.is_lost(id)).then_some(())?;
        self.ledger.reach(end, kernel)?;
        self.gaps.resize(id, length);
        let flags = self.gaps.flags(id);
        flags.set(flags.get() | if length >= thresholds.mapping { IS_MAPPED } else { 0 });
        let mut handout = self.take(old_end..end, order, kernel);
        // The new part begins in a page that the program may have protected.
        handout.stale[0] = 0..0;
        Some(handout)
    }

    /// Unmaps all that is free, for good, and returns its length.
    pub fn unmap_free_pages(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) -> usize {
        self.flush(thresholds, kernel);
        self.gaps.lose_all();
        self.ledger.unmap_free_pages(kernel)
    }
}
