//! Spans: blocks longer than a kernel page, each placed in the gap that fits it best.
//!
//! Free neighbours merge, as in glibc, so that no size class strands memory. The arena also follows
//! glibc's two rules for giving memory back, only to know which free pages are surplus.

mod caching;

use core::ops::Range;

use super::bins;
use super::budget::MOST_UNTRIMMED;
use super::cache::Cache;
pub use super::gaps::size_of_block;
use super::gaps::{CELL_BYTES, Gaps, Id, UNIT};
use super::handout::{Handout, Order};
use super::kernel::Kernel;
use super::{Ledger, MIB, overlap, touched_pages, whole_pages};
pub use caching::Freed;

// A block's flags.
const IS_LIVE: usize = 1;
/// glibc would have given it a mapping of its own.
const IS_MAPPED: usize = 2;
/// It left a gap before itself, where glibc has none.
const IS_SPACED: usize = 4;
/// It lies in such a gap, and so elsewhere on glibc.
const IS_DISPLACED: usize = 8;
/// Above this is the seat that placed it.
const SEAT_SHIFT: usize = 16;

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
    const LEEWAY: usize = 512 << 10;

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
    /// A number for the arena that the thread would have on glibc, from one.
    pub seat: u8,
}

/// The memory that a new block may lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Any,
    /// Only what the arena holds already.
    Idle,
    /// The same, for another arena's thread, which must leave the cache alone.
    Loan,
}

/// The length of the block for a request.
#[inline(always)]
pub fn block_bytes(size: usize, alignment: usize) -> usize {
    let bytes = size.max(CELL_BYTES).next_multiple_of(UNIT);
    // Neighbours of a round size would all compete for the same sets of the processor's cache.
    if bytes.is_multiple_of(1024) && alignment <= UNIT { bytes + UNIT } else { bytes }
}

#[inline(always)]
fn seat_of(gaps: &Gaps, id: Id) -> u8 {
    (gaps.flags(id).get() >> SEAT_SHIFT) as u8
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
    /// How far the heap has shrunk lately. Taking counts for more than giving, so churn wears this away.
    fall: usize,
    cache: Cache,
    /// What the cache may hold beyond its usual limit, until it is flushed. Blocks come and go
    /// unchecked and may have been filled, so all of this counts as surplus.
    extra_room: usize,
}

impl Spans {
    /// All zeros, and without room for anything until it is placed.
    pub const NOWHERE: Self = Self {
        ledger: Ledger::new(0..0),
        gaps: Gaps::NOWHERE,
        program_break: 0,
        live_bytes: 0,
        fall: 0,
        cache: Cache::EMPTY,
        extra_room: 0,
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

    pub fn allocate(
        &mut self,
        mut shape: Shape,
        source: Source,
        order: Order,
        thresholds: Thresholds,
        kernel: &mut impl Kernel,
    ) -> Option<Handout> {
        let is_loan = source == Source::Loan;
        if self.ledger.is_shared()
            && let Some(handout) =
                self.reuse_buried(shape, source, order.is_zeroed, thresholds, kernel)
        {
            return Some(handout);
        }
        let mut flags = usize::from(shape.seat) << SEAT_SHIFT
            | IS_LIVE
            | if shape.bytes >= thresholds.mapping { IS_MAPPED } else { 0 };
        let keeps_cache = self.ledger.knows_what_is_resident() && !order.is_zeroed;
        if keeps_cache && shape.bytes < SHORT_BYTES {
            // It will then suit any request of its bin.
            shape.bytes = bins::round_up(shape.bytes);
        }
        // If barely used blocks keep starting at the same few places, so few pages are ever touched.
        // Where enough are filled, the spaces become resident too.
        let is_sparse = self.ledger.density.is_sparse();
        let spaces_pay = self.ledger.knows_what_is_resident() || self.ledger.density.is_bare();
        let lattice = if spaces_pay { 1 << shape.bytes.max(1).ilog2() } else { 1 };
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
        if shape.bytes >= ARRAY_BYTES && !is_sparse && !is_loan {
            while self.evict(ARRAY_BYTES, thresholds, kernel) {}
        }
        let mut found = find(&self.gaps);
        let may_help = self.cache.bytes >= shape.bytes.max(thresholds.leeway) || shape.bytes >= MIB;
        // Growth costs little where blocks are barely used, and a loop then finds all its lengths cached.
        let is_growth_cheap = keeps_cache && (shape.bytes <= SHORT_BYTES || self.extra_room > 0);
        if found.is_none() && may_help && !is_growth_cheap && !is_loan {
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
        (source == Source::Any || self.ledger.holds_most_of(&block)).then_some(())?;
        self.ledger.reach(block.end, kernel)?;
        let (gap, next) = (self.gaps.gap(before), self.gaps.after(before));
        if block.start - gap.start >= shape.alignment.max(CELL_BYTES) {
            flags |= IS_SPACED;
        }
        if self.gaps.flags(next).get() & IS_SPACED != 0 && gap.len() <= self.gaps.length(next) {
            flags |= IS_DISPLACED;
        }
        let id = self.gaps.insert(before, &block, kernel)?;
        self.gaps.flags(id).set(flags);
        Some(self.take(block, shape.seat, order, kernel))
    }

    #[inline(always)]
    fn take(
        &mut self,
        bytes: Range<usize>,
        seat: u8,
        order: Order,
        kernel: &mut impl Kernel,
    ) -> Handout {
        self.live_bytes += bytes.len();
        self.fall = self.fall.saturating_sub(bytes.len() + bytes.len() / 8);
        self.program_break = self.program_break.max(bytes.end);
        self.ledger.pass_to(seat, &touched_pages(&bytes, kernel.page_bytes()));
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

    #[inline(always)]
    fn is_mapped(&self, id: Id) -> bool {
        self.gaps.flags(id).get() & IS_MAPPED != 0
    }

    /// How much of the gap before a block may be the top of glibc's heap: all if the block would lie
    /// elsewhere there, and else the space that it left. Spacing matters only while a heap shrinks
    /// whose gaps hold much.
    #[inline(always)]
    fn top_before(&self, id: Id) -> usize {
        const LITTLE: usize = MOST_UNTRIMMED / 4;
        let hold_little = self.ledger.knows_what_is_resident() && self.ledger.totals.kept < LITTLE;
        match self.gaps.flags(id).get() {
            flags if flags & IS_MAPPED != 0 => usize::MAX,
            _ if hold_little || self.fall < LITTLE => 0,
            flags if flags & IS_DISPLACED != 0 => usize::MAX,
            flags if flags & IS_SPACED != 0 => self.gaps.length(id),
            _ => 0,
        }
    }

    pub fn is_mapped_at(&self, address: usize) -> bool {
        self.live_at(address).is_ok_and(|id| self.is_mapped(id))
    }

    /// Returns whether that has made a gap which cached blocks must not pin.
    #[inline(never)]
    fn merge(&mut self, id: Id, thresholds: Thresholds, kernel: &mut impl Kernel) -> bool {
        let (before, block) = (self.gaps.before(id), self.gaps.block(id));
        let is_mapped = self.is_mapped(id);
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
        let top = gap.start.max(gap.end.saturating_sub(self.top_before(self.gaps.after(before))));
        self.fall += bytes.len();
        if is_mapped {
            let is_aligned = (bytes.start | bytes.end).is_multiple_of(page);
            self.ledger.renew(&pages_of(bytes.clone()), is_aligned, kernel);
            self.ledger.call_surplus(&pages_of(bytes.clone()));
        } else if top < bytes.end {
            self.ledger.call_surplus(&pages_of(top..bytes.end));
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
        gap.len() > self.longest_pinned_gap(thresholds)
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
            if self.give(end..old_end, id, self.is_mapped(id), thresholds, kernel) {
                self.flush(thresholds, kernel);
            }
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
        let mut handout = self.take(old_end..end, seat_of(&self.gaps, id), order, kernel);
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
