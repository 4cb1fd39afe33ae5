//! Freed blocks that have not merged with their neighbours yet, and still count as used. Most
//! requests are for a length that has been freed before.

use core::ops::Range;

use super::bins::{Bins, bin_of};
use super::gaps::{Gaps, Id};

const MOST_DUG: usize = 8;

pub struct Cache {
    bins: Bins,
    pub count: usize,
    /// The lowest that it has been lately.
    pub least_count: usize,
    pub bytes: usize,
    /// The first pages of the blocks that glibc might have returned.
    pub surplus: usize,
    next_victim: usize,
    /// The latest of each bin that found no room. Their count is prime, so that doublings differ.
    missed_lengths: [usize; 31],
}

impl Cache {
    pub const EMPTY: Self = Self {
        bins: Bins::EMPTY,
        count: 0,
        least_count: 0,
        bytes: 0,
        surplus: 0,
        next_victim: 0,
        missed_lengths: [0; _],
    };

    #[inline(always)]
    pub fn push(&mut self, id: Id, surplus: usize, gaps: &Gaps) {
        let (length, entry) = (gaps.length(id), gaps.cached(id));
        entry.next.set(self.bins.head(bin_of(length)));
        entry.surplus.set(surplus);
        self.bins.set_head(bin_of(length), id);
        self.count += 1;
        self.bytes += length;
        self.surplus += surplus;
    }

    #[inline(always)]
    fn pop(&mut self, bin: usize, gaps: &Gaps) -> Id {
        let id = self.bins.head(bin);
        self.bins.set_head(bin, gaps.cached(id).next.get());
        self.count -= 1;
        self.least_count = self.least_count.min(self.count);
        self.bytes -= gaps.length(id);
        self.surplus -= gaps.cached(id).surplus.get();
        id
    }

    /// A block that is at most an eighth too long.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize, suits: impl Fn(Id) -> bool, gaps: &Gaps) -> Option<Id> {
        let fits = |&bin: &usize| {
            let id = self.bins.head(bin);
            id != 0 && gaps.length(id).wrapping_sub(bytes) <= bytes / 8 && suits(id)
        };
        let bin = bins_for(bytes).find(fits)?;
        Some(self.pop(bin, gaps))
    }

    /// Brings wanted blocks that lie near the top of their bins to where [`Self::take`] looks.
    /// Returns whether one may lie deeper.
    pub fn dig(&mut self, bytes: usize, is_wanted: impl Fn(Id) -> bool, gaps: &Gaps) -> bool {
        let next = |id| &gaps.cached(id).next;
        let mut is_deep = false;
        for bin in bins_for(bytes) {
            let (mut above, mut id, mut depth) = (0, self.bins.head(bin), 0);
            while id != 0 && !is_wanted(id) && depth < MOST_DUG {
                (above, id, depth) = (id, next(id).get(), depth + 1);
            }
            if depth == MOST_DUG {
                is_deep = true;
            } else if id != 0 && above != 0 {
                next(above).set(next(id).get());
                next(id).set(self.bins.head(bin));
                self.bins.set_head(bin, id);
            }
        }
        is_deep
    }

    /// Notes a length that found no room, and returns whether it is a repeat.
    pub fn note_length(&mut self, bytes: usize) -> bool {
        let place = bin_of(bytes) % self.missed_lengths.len();
        core::mem::replace(&mut self.missed_lengths[place], bytes) == bytes
    }

    /// A block of about this length or more. Each length loses one in turn.
    #[inline(always)]
    pub fn evict(&mut self, least_bytes: usize, gaps: &Gaps) -> Option<Id> {
        (self.count > 0).then_some(())?;
        let first_from = |bin: usize| self.bins.first_filled(bin.max(bin_of(least_bytes)));
        let bin = first_from(self.next_victim).or_else(|| first_from(0))?;
        self.next_victim = bin + 1;
        Some(self.pop(bin, gaps))
    }
}

#[inline(always)]
fn bins_for(bytes: usize) -> Range<usize> {
    bin_of(bytes)..bin_of(bytes) + 3
}
