//! Handing out slices, the 64 KiB in which mimalloc keeps small blocks of one size.
//!
//! Listing such blocks writes to every kernel page, as glibc's headers do, so none needs a probe.

use core::ops::Range;

use super::budget::Room;
use super::holes::Holes;
use super::kernel::Kernel;
use super::range::{RANGE_BYTES, Set, Word};
use super::{Ledger, word_number};
use crate::shim::mimalloc::layout::{AREA_BYTES, SLICE_BYTES};

/// The last slice of each area's first range is set aside, for notes on the area's pages.
pub const NOTES_OFFSET: usize = RANGE_BYTES - SLICE_BYTES;

/// What a thread is likely to make of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It may never touch more than the first kernel page.
    Light,
    Full,
    /// Other threads take far more, and so can wait for new huge pages in its place.
    Minor,
}

/// Compares what one thread takes of the fresh slices with half of a fair share. This is the
/// count of all threads' at which it will have fallen behind that.
#[derive(Clone, Copy)]
pub struct Share(pub u32);

impl Share {
    /// Only so many slices of the past count.
    const MOST_LAG: i32 = 64;

    /// A new thread has yet to fall behind.
    pub fn new(ledger: &Ledger) -> Self {
        Self(ledger.fresh_slices.wrapping_add_signed(Self::MOST_LAG))
    }

    fn lag(self, ledger: &Ledger) -> i32 {
        (ledger.fresh_slices.wrapping_sub(self.0) as i32).clamp(-Self::MOST_LAG, Self::MOST_LAG)
    }

    pub fn is_minor(self, ledger: &Ledger) -> bool {
        self.lag(ledger) >= 0
    }

    pub fn after_fresh_slice(self, ledger: &Ledger, threads: usize) -> Self {
        Self(ledger.fresh_slices.wrapping_add_signed(2 * threads as i32 - self.lag(ledger)))
    }
}

pub struct Slice {
    pub start: usize,
    pub is_zero: bool,
    /// The bytes of it that are not resident.
    pub absent: usize,
    /// It is the first in a range that had not been used before.
    pub enters_range: bool,
}

impl Ledger {
    /// Memory that is resident already goes first. `open_area` is called with each new area's
    /// address, and returns how much of it mimalloc needs for its records.
    pub fn take_slice(
        &mut self,
        expected: Use,
        kernel: &mut impl Kernel,
        open_area: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Slice> {
        // Whoever touches a new huge page before it is ready waits for it, at times for milliseconds.
        // But the slices behind that page must not lie idle without limit.
        let may_wait = expected != Use::Minor
            || kernel.wants_only_huge_pages()
            || self.totals.idle > 6 * RANGE_BYTES;
        let idle = self.lowest(Set::Partial).or_else(|| self.lowest(Set::Empty));
        let was_used = |&index: &usize| {
            let start = self.first_page(self.bytes_of(index..index + 1), Word::idle);
            start.is_some_and(|it| self.count(&(it..it + SLICE_BYTES), |word| word.dirty) > 0)
        };
        let index = match idle.filter(|it| may_wait || !kernel.has_huge_pages() || was_used(it)) {
            Some(index) => index,
            None => self.range_with_untouched_slice(expected, kernel, open_area)?,
        };
        let (bytes, range) = (self.bytes_of(index..index + 1), self.range(index));
        let is_first = range.totals.used == 0;
        let free = || self.first_page(bytes.clone(), |word| !word.used);
        let start = self.first_page(bytes.clone(), Word::idle).or_else(free)?;
        let (pages, period) = (start..start + SLICE_BYTES, self.period);
        let is_zero = self.count(&pages, |word| word.dirty) == 0;
        let is_huge = self.range(index).is_huge;
        let absent = if is_huge { 0 } else { self.count(&pages, |word| !word.resident) };
        self.change(&pages, |range, start, mask| {
            let word = &mut range.words[word_number(start)];
            word.used |= mask;
            word.dirty |= mask;
            word.resident |= mask;
            word.surplus &= !mask;
            range.taken_in = period;
        });
        self.fresh_slices = self.fresh_slices.wrapping_add(is_zero.into());
        self.news.fresh += if is_zero { SLICE_BYTES } else { absent };
        Some(Slice { start, is_zero, absent, enters_range: is_first && is_zero })
    }

    #[cold]
    fn range_with_untouched_slice(
        &mut self,
        expected: Use,
        kernel: &mut impl Kernel,
        mut open_area: impl FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        // A slice that will be filled is no risk, and what is left of its huge page is spare.
        let gets_huge = expected == Use::Full;
        loop {
            if let Some(index) = self.lowest(if gets_huge { Set::Unfilled } else { Set::Begun }) {
                return Some(index);
            }
            if let Some(index) = self.lowest(Set::Vacant) {
                let promising = if gets_huge { index..index + 1 } else { 0..0 };
                self.open(index..index + 1, promising, RANGE_BYTES, kernel);
                self.range_mut(index).is_light = !gets_huge;
                return Some(index);
            }
            self.extend_areas(self.end + 1, kernel, &mut open_area)?;
        }
    }

    /// Advises the vacant ranges among the `bytes` that follow the range of `address`, for a heap
    /// that is about to fill them, until `most_added` is spent. Returns those that are advised.
    pub fn open_ahead(
        &mut self,
        address: usize,
        bytes: usize,
        room: Room,
        most_added: usize,
        kernel: &mut impl Kernel,
    ) -> Range<usize> {
        let first = self.index_of(address) + 1;
        let indices = first..(first + bytes / RANGE_BYTES).min(self.index_of(self.end));
        let room = room.left(self.totals.risk, false).saturating_sub(self.totals.spare);
        self.open(indices.clone(), indices.clone(), room.min(most_added), kernel);
        let is_ready =
            |&index: &usize| self.range(index).is_huge && self.range(index).is_in(Set::Empty);
        self.bytes_of(first..first + indices.take_while(is_ready).count())
    }

    /// Maps more, and sets aside the start of each new area.
    fn extend_areas(
        &mut self,
        least: usize,
        kernel: &mut impl Kernel,
        mut open_area: impl FnMut(usize) -> Option<usize>,
    ) -> Option<()> {
        let before = self.end;
        self.reach(least, kernel)?;
        for area in (before.next_multiple_of(AREA_BYTES)..self.end).step_by(AREA_BYTES) {
            let opened = open_area(area);
            // Without its records, none of the area can be used.
            let records = area..opened.map_or(self.end, |bytes| area + bytes);
            let index = self.index_of(area);
            self.range_mut(index).is_light = !self.range(index).is_huge;
            let before = self.totals.used;
            for pages in [records, area + NOTES_OFFSET..area + RANGE_BYTES] {
                self.change_words(&pages, |word, mask| word.used |= mask);
            }
            self.set_aside += self.totals.used - before;
            if opened.is_none() {
                self.limit = self.end;
                break;
            }
        }
        Some(())
    }

    pub fn give_slice(&mut self, start: usize) {
        self.give(&(start..start + SLICE_BYTES));
        let index = self.index_of(start);
        // glibc may have trimmed an empty range, however little of it is still resident.
        if self.range(index).totals.used == 0 && !self.range(index).is_pinned {
            let bytes = self.bytes_of(index..index + 1);
            self.change_words(&bytes, |word, _| word.surplus |= word.resident);
        }
    }

    /// Call this before a slice with holes is given. They stay dirty, since a locked page keeps its contents.
    pub fn note_holes(&mut self, start: usize, holes: Holes) {
        for run in holes.runs() {
            let pages = start + run.start..start + run.end;
            self.change_words(&pages, |word, mask| word.resident &= !mask);
        }
    }

    /// Advises a range that has filled up on small pages, so that khugepaged will join them.
    pub fn mend(&mut self, address: usize, kernel: &mut impl Kernel) {
        let index = self.index_of(address);
        let range = self.range(index);
        if !range.is_huge && kernel.has_huge_pages() && self.advise(index..index + 1, true, kernel)
        {
            self.change_words(&self.bytes_of(index..index + 1), |word, _| {
                word.surplus |= !word.resident;
                word.resident = u64::MAX;
            });
        }
    }
}
