//! Which freed spans wait in the cache, and when they merge.

use super::super::budget::MOST_UNTRIMMED;
use super::super::gaps::{CELL_BYTES, Id, UNIT};
use super::super::handout::Handout;
use super::super::kernel::Kernel;
use super::super::{MIB, touched_pages, whole_pages};
use super::{IS_LIVE, NotLive, SHORT_BYTES, Shape, Source, Spans, Thresholds, seat_of};

const MOST_CACHED: usize = 16;
const MOST_CACHED_BYTES: usize = 4 * MIB;
/// Barely used blocks hold little, and cost no fault as long as each starts where it did before. So
/// a sparse arena caches many short ones: as many as one call has the time to merge.
const MOST_CACHED_SPARSE: usize = 8192;

/// A block that is neither live nor free yet.
#[must_use]
pub struct Freed(Id);

impl Spans {
    /// The part of the ledger's used bytes that may really be free surplus.
    pub fn cached_surplus(&self) -> usize {
        self.cache.surplus + self.extra_room
    }

    #[inline(always)]
    fn may_reuse(&self, shape: Shape, is_zeroed: bool) -> bool {
        // Clearing many barely used blocks would make all of them resident.
        shape.room == 0 && !(is_zeroed && self.cache.bytes > MOST_CACHED_BYTES)
    }

    /// A block that was freed lately. Another seat's would bring that one's pages along.
    #[inline(always)]
    pub fn reuse(&mut self, shape: Shape, is_zeroed: bool) -> Option<Handout> {
        self.may_reuse(shape, is_zeroed).then_some(())?;
        let gaps = &self.gaps;
        let suits = |id| {
            seat_of(gaps, id) == shape.seat
                && (shape.alignment <= UNIT || gaps.block(id).start & (shape.alignment - 1) == 0)
        };
        let id = self.cache.take(shape.bytes, suits, gaps)?;
        self.live_bytes += self.gaps.length(id);
        self.gaps.flags(id).set(self.gaps.flags(id).get() | IS_LIVE);
        Some(Handout::again(self.gaps.block(id), is_zeroed))
    }

    /// The same, from under other seats' blocks. If it lies too deep, one of those merges instead, or
    /// seats that take turns would strand a block each time.
    #[inline(never)]
    pub(super) fn reuse_buried(
        &mut self,
        shape: Shape,
        source: Source,
        is_zeroed: bool,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Option<Handout> {
        self.may_reuse(shape, is_zeroed).then_some(())?;
        let is_own = |id| seat_of(&self.gaps, id) == shape.seat;
        let is_deep = self.cache.dig(shape.bytes, is_own, &self.gaps);
        let reused = self.reuse(shape, is_zeroed);
        if reused.is_none() && is_deep && source != Source::Loan {
            let in_the_way = self.cache.take(shape.bytes, |_| true, &self.gaps)?;
            self.merge_evicted(in_the_way, thresholds, kernel);
        }
        reused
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
        let is_cached = self.may_cache(id, thresholds) && self.cache_if_room(id, thresholds);
        Ok((!is_cached).then_some(Freed(id)))
    }

    /// glibc leaves this much untrimmed, so it is no surplus.
    #[inline(always)]
    fn most_cached(&self, thresholds: Thresholds) -> usize {
        thresholds.trim.max(thresholds.leeway).min(MOST_CACHED_BYTES + self.extra_room)
    }

    /// Together, such gaps are no more than the untrimmed top that the budget allows for.
    #[inline(always)]
    pub(super) fn longest_pinned_gap(&self, thresholds: Thresholds) -> usize {
        let usual = self.most_cached(thresholds).min(MOST_UNTRIMMED / MOST_CACHED);
        // With extra room the arena is sparse, and its gaps hold little.
        if self.extra_room > 0 { thresholds.trim } else { usual }
    }

    #[inline(always)]
    fn may_cache(&self, id: Id, thresholds: Thresholds) -> bool {
        !self.is_mapped(id)
            && self.gaps.length(id) <= self.most_cached(thresholds)
            && self.gaps.length_before(id) <= self.longest_pinned_gap(thresholds)
    }

    #[inline(always)]
    fn cache_if_room(&mut self, id: Id, thresholds: Thresholds) -> bool {
        let most = self.most_cached(thresholds);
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
        let (is_mapped, block) = (self.is_mapped(id), self.gaps.block(id));
        if !is_mapped && block.len() > MOST_CACHED_BYTES / 2 {
            self.ledger.audit_first_freed(&block, kernel);
        }
        self.ledger.spot_check(&block, kernel);
        let room = if self.ledger.knows_what_is_resident() { most_surplus() } else { 0 };
        if self.cached_surplus() > room {
            self.flush(thresholds, kernel);
        }
        // In a loop over long blocks that are barely used, the accounts would take all the time.
        let wanted = self.cache.bytes + block.len();
        let is_affordable = self.cache.surplus == 0 && wanted <= thresholds.trim.min(room);
        if is_affordable && !is_mapped && self.cache.note_length(block.len()) {
            self.extra_room = self.extra_room.max(wanted.saturating_sub(MOST_CACHED_BYTES));
        }
        while self.may_cache(id, thresholds) {
            if self.cache_if_room(id, thresholds) {
                return 0;
            }
            let start =
                touched_pages(&(block.start..block.start + CELL_BYTES), kernel.page_bytes());
            if self.cached_surplus() + start.len() <= room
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
    pub(super) fn evict(
        &mut self,
        least: usize,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> bool {
        let Some(id) = self.cache.evict(least, &self.gaps) else { return false };
        self.merge_evicted(id, thresholds, kernel);
        true
    }

    /// The other cached blocks follow if they would pin the gap that it leaves.
    #[inline(always)]
    fn merge_evicted(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) {
        if self.merge_cached(id, thresholds, kernel) {
            self.flush(thresholds, kernel);
        }
    }

    /// Call this once in a period. Barely used blocks stay cached while most of them are reused.
    pub fn age_cache(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        let is_reused = self.cache.surplus > 0 && 2 * self.cache.least_count <= self.cache.count;
        if !is_reused || self.extra_room > 0 {
            self.flush(thresholds, kernel);
        }
        self.cache.least_count = self.cache.count;
    }

    /// Merges the cached blocks with their neighbours.
    pub fn flush(&mut self, thresholds: Thresholds, kernel: &mut impl Kernel) {
        while let Some(id) = self.cache.evict(0, &self.gaps) {
            self.merge_cached(id, thresholds, kernel);
        }
        self.extra_room = 0;
    }

    #[inline(always)]
    fn merge_cached(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        // Those that count as surplus have had their check.
        if self.gaps.cached(id).surplus.get() == 0 {
            self.ledger.spot_check(&self.gaps.block(id), kernel);
        }
        self.merge(id, thresholds, kernel)
    }
}
