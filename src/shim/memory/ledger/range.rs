//! What is known of one range: 2 MiB, the size of a huge page.

use core::ops::Range;

/// The ledger's unit. A larger kernel page is several of these, which always change together.
pub const PAGE_BYTES: usize = 4096;
pub const WORD_BYTES: usize = 64 * PAGE_BYTES;
pub const RANGE_WORDS: usize = 8;
pub const RANGE_BYTES: usize = RANGE_WORDS * WORD_BYTES;

/// Sixty-four pages, one bit each.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    /// Handed out, wholly or in part.
    pub used: u64,
    /// Handed out since it was last discarded, so perhaps not zero.
    pub dirty: u64,
    /// Seen resident, or under a huge page.
    pub resident: u64,
    /// Perhaps resident, although glibc would hold nothing in its place.
    pub surplus: u64,
}

impl Word {
    /// Free, and perhaps resident.
    pub fn idle(self) -> u64 {
        !self.used & (self.dirty | self.surplus)
    }

    pub fn spare(self) -> u64 {
        !self.used & self.surplus
    }

    /// Hands pages out, and returns the difference.
    #[inline(always)]
    pub fn take(&mut self, pages: Pages) -> Totals {
        let difference = self.gain_by_taking(pages.among(!self.used));
        self.used |= pages.mask;
        self.dirty |= pages.mask;
        difference
    }

    /// Takes back pages that are in use, and returns the difference.
    #[inline(always)]
    pub fn give(&mut self, pages: Pages) -> Totals {
        self.used &= !pages.mask;
        Totals::ZERO.minus(self.gain_by_taking(pages))
    }

    /// The same as comparing [`Self::totals`] before and after, in a quarter of the time.
    #[inline(always)]
    fn gain_by_taking(self, free: Pages) -> Totals {
        let (backed, risk) =
            (free.bytes_in(self.resident & !self.surplus), free.bytes_in(self.surplus));
        let idle = free.bytes_in(self.dirty | self.surplus).wrapping_neg();
        Totals {
            used: free.bytes,
            idle,
            backed,
            kept: backed.wrapping_neg(),
            risk,
            spare: risk.wrapping_neg(),
        }
    }

    pub fn totals(self, pages: Pages) -> Totals {
        let owed = self.resident & !self.surplus;
        Totals {
            used: pages.bytes_in(self.used),
            idle: pages.bytes_in(self.idle()),
            backed: pages.bytes_in(self.used & owed),
            kept: pages.bytes_in(!self.used & owed),
            risk: pages.bytes_in(self.used & self.surplus),
            spare: pages.bytes_in(self.spare()),
        }
    }
}

/// Some of the pages of one word.
#[derive(Clone, Copy)]
pub struct Pages {
    pub mask: u64,
    bytes: usize,
}

impl Pages {
    const ALL: Self = Self { mask: u64::MAX, bytes: WORD_BYTES };

    /// Those of `pages` that lie in the word at `start`, which it overlaps.
    #[inline(always)]
    pub fn of(pages: &Range<usize>, start: usize) -> Self {
        let first = pages.start.max(start) - start;
        let bytes = pages.end.min(start + WORD_BYTES) - start - first;
        let run = u64::MAX.wrapping_shr((64 - bytes / PAGE_BYTES) as u32);
        Self { mask: run.wrapping_shl((first / PAGE_BYTES) as u32), bytes }
    }

    /// Those that `bits` has. Usually that is all, but for a page that is shared at either end.
    #[inline(always)]
    fn among(self, bits: u64) -> Self {
        let lost = self.mask & !bits;
        let rest = lost & lost.wrapping_sub(1);
        let bytes = match rest & rest.wrapping_sub(1) {
            0 => (usize::from(lost != 0) + usize::from(rest != 0)) * PAGE_BYTES,
            _ => count(lost),
        };
        Self { mask: self.mask & bits, bytes: self.bytes - bytes }
    }

    /// Nearly always it is none or all, and the first x86-64 has no instruction for counting.
    #[inline(always)]
    pub fn bytes_in(self, bits: u64) -> usize {
        match bits & self.mask {
            0 => 0,
            all if all == self.mask => self.bytes,
            some => count(some),
        }
    }
}

#[inline(never)]
fn count(pages: u64) -> usize {
    pages.count_ones() as usize * PAGE_BYTES
}

/// Bytes of each kind. The last four do not overlap, and add up to what is known to be resident.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub used: usize,
    /// Free, and perhaps resident.
    pub idle: usize,
    /// In use and resident, as it would be on glibc.
    pub backed: usize,
    /// Free and resident, as it would be on glibc.
    pub kept: usize,
    /// Surplus in use, until the program is seen to have written there.
    pub risk: usize,
    /// Free surplus.
    pub spare: usize,
}

impl Totals {
    pub const ZERO: Self = Self { used: 0, idle: 0, backed: 0, kept: 0, risk: 0, spare: 0 };

    /// Either may be a difference, which wraps around.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, usize::wrapping_add)
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        self.zip(other, usize::wrapping_sub)
    }

    #[inline(always)]
    fn zip(self, other: Self, join: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            used: join(self.used, other.used),
            idle: join(self.idle, other.idle),
            backed: join(self.backed, other.backed),
            kept: join(self.kept, other.kept),
            risk: join(self.risk, other.risk),
            spare: join(self.spare, other.spare),
        }
    }
}

/// The lists that a range can be on, so that no decision has to search the heap.
#[derive(Clone, Copy)]
pub enum Set {
    /// Nothing in it is used or resident.
    Vacant,
    /// Nothing in it is used, and something is idle.
    Empty,
    /// Some is used and some is idle.
    Partial,
    /// Some is used, and some is free and untouched.
    Begun,
    /// Like `Begun`, but not set aside for light use.
    Unfilled,
    Spare,
    /// Enough is idle to be worth a discard.
    Loose,
    /// Loose, and some of that is known to be resident.
    Kept,
    /// Memory of unknown density has been handed out since the latest audit.
    Unaudited,
    Risky,
}

pub const SETS: usize = Set::Risky as usize + 1;

pub struct RangeState {
    pub totals: Totals,
    /// A bit for each [`Set`] that it is on.
    pub sets: u16,
    /// Its part of the ledger's loose bytes, in pages.
    pub loose_pages: u16,
    /// The ledger's period, and the thread, of the latest handout.
    pub taken_in: u32,
    pub taken_by: u32,
    /// A long block has taken half of it or more since the latest audit.
    pub is_long: bool,
    pub is_huge: bool,
    pub is_pinned: bool,
    /// The kernel refused to take what is idle, probably because it is locked.
    pub is_stuck: bool,
    pub is_unaudited: bool,
    /// Parts of it have been unmapped, and may now be somebody else's.
    pub has_gaps: bool,
    /// It holds pages of small blocks that their threads may never fill.
    pub is_light: bool,
    /// A bit for each word whose probe is marked.
    pub marked: u8,
    /// For each word, one more than the number of the page that stands for it, or zero.
    pub probes: [u8; RANGE_WORDS],
    pub words: [Word; RANGE_WORDS],
    /// For each word, the latest seat to take pages there, XORed with the ledger's first.
    pub takers: [u8; RANGE_WORDS],
    /// The pages that it has not taken since another seat was there.
    pub foreign: [u64; RANGE_WORDS],
}

impl RangeState {
    pub fn is_in(&self, set: Set) -> bool {
        self.sets >> set as u16 & 1 != 0
    }

    /// Hands out all of a range that is free, and returns the difference.
    pub fn take_all(&mut self) -> Totals {
        self.words.iter_mut().for_each(|word| (word.used, word.dirty) = (u64::MAX, u64::MAX));
        let Totals { kept: backed, spare: risk, .. } = self.totals;
        Totals { used: RANGE_BYTES, backed, risk, ..Totals::ZERO }.minus(self.totals)
    }

    /// The reverse.
    pub fn give_all(&mut self) -> Totals {
        let mut idle = 0;
        for word in &mut self.words {
            word.used = 0;
            idle += Pages::ALL.bytes_in(word.idle());
        }
        let Totals { backed: kept, risk: spare, .. } = self.totals;
        Totals { idle, kept, spare, ..Totals::ZERO }.minus(self.totals)
    }

    /// The sets that it belongs on.
    #[inline(always)]
    pub fn membership(&self) -> u16 {
        let Totals { used, idle, kept, risk, spare, .. } = self.totals;
        let can_go = idle > 0 && !self.is_stuck && !self.is_pinned;
        // Splitting a huge page costs the rest of the range its speed.
        let least = if self.is_huge { RANGE_BYTES / 4 } else { RANGE_BYTES / 16 };
        let is_loose = can_go && (used == 0 || idle >= least);
        let is_begun = used > 0 && used + idle < RANGE_BYTES;
        let bit = |set: Set, is_member: bool| u16::from(is_member) << set as u16;
        bit(Set::Vacant, used == 0 && idle == 0)
            | bit(Set::Empty, used == 0 && idle > 0)
            | bit(Set::Partial, used > 0 && idle > 0)
            | bit(Set::Begun, is_begun)
            | bit(Set::Unfilled, is_begun && !self.is_light)
            | bit(Set::Spare, can_go && spare > 0)
            | bit(Set::Loose, is_loose)
            | bit(Set::Kept, is_loose && kept > 0)
            | bit(Set::Unaudited, self.is_unaudited)
            | bit(Set::Risky, risk > 0)
    }
}
