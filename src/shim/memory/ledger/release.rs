//! Giving free pages back to the kernel.
//!
//! The highest go first, because both kinds of block are placed as low as they fit.

use core::ops::Range;

use super::kernel::Kernel;
use super::range::{PAGE_BYTES, RANGE_BYTES, Set, WORD_BYTES, Word};
use super::{Ledger, overlap, word_starts};

/// The whole periods for which a range must have been left alone. Splitting it, or making gaps in
/// it, is twenty times dearer to undo than returning all of it, and glibc does neither.
const PERIODS_UNUSED: u32 = 1;
const PERIODS_UNUSED_AMONG_BLOCKS: u32 = 3;

/// What a step may still do, in rough microseconds. A clock would make steps unrepeatable.
#[derive(Debug)]
pub struct Effort(pub usize);

impl Effort {
    pub const CALL: usize = 3;
    pub const SPLIT: usize = 100;

    pub fn spend(&mut self, microseconds: usize) {
        self.0 = self.0.saturating_sub(microseconds);
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    pub fn of_small_pages(bytes: usize) -> usize {
        Self::CALL + bytes / PAGE_BYTES / 5
    }
}

impl Ledger {
    /// Call this before discarding part of a range. khugepaged would otherwise fill it again, and
    /// the kernel would keep the whole huge page until memory ran short. Returns whether it may be.
    pub fn split(&mut self, address: usize, effort: &mut Effort, kernel: &mut impl Kernel) -> bool {
        let index = self.index_of(address);
        let range = self.range(index);
        if range.is_pinned || !range.is_huge || range.has_gaps {
            return !range.is_pinned;
        }
        self.advise(index..index + 1, false, kernel);
        kernel.split(address);
        effort.spend(Effort::SPLIT);
        true
    }

    /// Discards whole kernel pages, which are free.
    pub(super) fn discard(&mut self, pages: &Range<usize>, kernel: &mut impl Kernel) -> bool {
        self.empty(pages, kernel, Kernel::discard)
    }

    /// Makes free pages as good as new, as unmapping their block would have. The program may have mapped
    /// something else over a block of whole pages.
    #[cold]
    pub(super) fn renew(
        &mut self,
        pages: &Range<usize>,
        is_aligned: bool,
        kernel: &mut impl Kernel,
    ) {
        let is_pinned = || self.indices(pages).any(|index| self.range(index).is_pinned);
        // Keeping the pages takes six calls, which is worth it only if there are many.
        let is_huge_page = |index| {
            self.range(index).is_huge && kernel.is_resident(self.address_of(index)) != Some(false)
        };
        let may_keep =
            !is_aligned && (!self.density.is_sparse() || self.indices(pages).any(is_huge_page));
        if !(pages.is_empty() || is_pinned() || may_keep && kernel.restore(pages.clone())) {
            self.advise(self.indices(pages), false, kernel);
            self.empty(pages, kernel, Kernel::replace);
        }
    }

    fn empty<K: Kernel>(
        &mut self,
        pages: &Range<usize>,
        kernel: &mut K,
        empty: fn(&mut K, Range<usize>) -> bool,
    ) -> bool {
        let is_pinned = self.indices(pages).any(|index| self.range(index).is_pinned);
        for edge in
            [pages.start, pages.end].into_iter().filter(|it| !it.is_multiple_of(RANGE_BYTES))
        {
            self.split(edge, &mut Effort(0), kernel);
        }
        let is_emptied = !is_pinned && empty(kernel, pages.clone());
        if is_emptied {
            self.note_emptied(pages);
        }
        is_emptied
    }

    fn note_emptied(&mut self, pages: &Range<usize>) {
        self.news.returned += self.count(pages, |word| word.resident | word.surplus);
        self.change_words(pages, |word, mask| {
            word.dirty &= !mask;
            word.resident &= !mask;
            word.surplus &= !mask;
        });
        self.indices(pages).for_each(|index| self.range_mut(index).is_light = false);
    }

    /// Each goes from an idle page to the next used one, and has a page that `select` finds.
    fn idle_runs(
        &self,
        mut left: Range<usize>,
        select: fn(Word) -> u64,
    ) -> impl Iterator<Item = Range<usize>> {
        let runs = core::iter::from_fn(move || self.next_run(&mut left, Word::idle, |it| it.used));
        runs.filter(move |run| self.count(run, select) > 0)
    }

    /// Discards each run of free pages in a range in which `select` finds one.
    fn release(
        &mut self,
        index: usize,
        select: fn(Word) -> u64,
        effort: &mut Effort,
        kernel: &mut impl Kernel,
    ) {
        let (range, mut left) = (self.range(index), self.bytes_of(index..index + 1));
        if range.totals.used == 0 {
            let is_cheap = range.is_huge;
            let idle = range.totals.idle;
            effort.spend(if is_cheap { 4 * Effort::CALL } else { Effort::of_small_pages(idle) });
            if self.discard(&left, kernel) {
                return;
            }
        }
        let first = self.idle_runs(left.clone(), select).next();
        let are_gone = first.is_some_and(|run| self.split(run.start, effort, kernel))
            && kernel.discard_all(self.idle_runs(left.clone(), select));
        let mut is_stuck = false;
        while let Some(run) = { self.idle_runs(left.clone(), select).next() } {
            left.start = run.end;
            effort.spend(Effort::of_small_pages(run.len()));
            if are_gone {
                self.note_emptied(&run);
            } else if !self.discard(&run, kernel) {
                // One locked page need not keep the rest.
                for start in word_starts(&run) {
                    effort.spend(Effort::CALL);
                    is_stuck |= !self.discard(&overlap(&run, &(start..start + WORD_BYTES)), kernel);
                }
            }
        }
        self.range_mut(index).is_stuck = is_stuck;
        self.refile(index);
    }

    /// Discards the spare memory of a range, so that no block inherits it.
    pub(super) fn clean(&mut self, index: usize, kernel: &mut impl Kernel) {
        if self.range(index).is_in(Set::Spare) {
            self.release(index, Word::spare, &mut Effort(0), kernel);
        }
    }

    /// Returns empty ranges until `wanted` spare bytes have gone, and says how many did.
    pub fn release_empty_spare(
        &mut self,
        wanted: usize,
        effort: &mut Effort,
        kernel: &mut impl Kernel,
    ) -> usize {
        let before = self.totals.spare;
        while before - self.totals.spare < wanted && !effort.is_spent() {
            let Some(last) = self.highest(Set::Spare, Set::Empty) else { break };
            // Neighbours go in one call.
            let most = (wanted - (before - self.totals.spare)).div_ceil(RANGE_BYTES).min(16);
            let is_alike = |&index: &usize| {
                [Set::Spare, Set::Empty].iter().all(|&set| self.range(index).is_in(set))
            };
            let count = (0..=last).rev().take(most).take_while(is_alike).count();
            let run = last + 1 - count..last + 1;
            let small = run.clone().filter(|&index| !self.range(index).is_huge).count();
            effort.spend(count * 4 * Effort::CALL + Effort::of_small_pages(small * RANGE_BYTES));
            if !self.discard(&self.bytes_of(run), kernel) {
                self.release(last, Word::spare, effort, kernel);
            }
        }
        before - self.totals.spare
    }

    /// The same for spare memory among blocks. If the ledger `is_growing`, what is left of the huge
    /// page that it is filling stays, which is why the lowest goes first here.
    pub fn release_other_spare(
        &mut self,
        wanted: usize,
        is_growing: bool,
        effort: &mut Effort,
        kernel: &mut impl Kernel,
    ) -> usize {
        let (before, least) = (self.totals.spare, if is_growing { RANGE_BYTES } else { 0 });
        while before - self.totals.spare < wanted && self.totals.spare > least && !effort.is_spent()
        {
            let Some(index) = self.lowest(Set::Spare) else { break };
            self.release(index, Word::spare, effort, kernel);
        }
        before - self.totals.spare
    }

    /// The same for memory that glibc would keep, but could use for blocks that this ledger cannot.
    pub fn release_kept(
        &mut self,
        wanted: usize,
        effort: &mut Effort,
        kernel: &mut impl Kernel,
    ) -> usize {
        let before = self.totals.kept;
        while before - self.totals.kept < wanted && !effort.is_spent() {
            let empty = self.highest(Set::Kept, Set::Empty);
            let Some(index) = empty.or_else(|| self.highest(Set::Kept, Set::Kept)) else { break };
            self.release(index, Word::idle, effort, kernel);
        }
        before - self.totals.kept
    }

    /// Periods are what memory ages by. A sleep counts as only one, since the program may be waking to
    /// use its gaps again.
    pub fn begin_period(&mut self, follows_sleep: bool) {
        self.period = self.period.wrapping_add(1 + u32::from(follows_sleep));
        (self.age_cursor, self.has_aged_empty) = (0, false);
    }

    /// Returns the idle memory of one more range, if that has lain unused. Says whether this period
    /// had another to look at.
    pub fn release_next_aged(&mut self, effort: &mut Effort, kernel: &mut impl Kernel) -> bool {
        // Empty ranges give most for the effort, and this step may be the last for a long time.
        let sets = if self.has_aged_empty { [Set::Loose, Set::Spare] } else { [Set::Empty; 2] };
        let next = sets.into_iter().filter_map(|set| self.next_in(set, self.age_cursor));
        let Some(index) = next.min() else {
            self.age_cursor = 0;
            return !core::mem::replace(&mut self.has_aged_empty, true);
        };
        self.age_cursor = index + 1;
        effort.spend(1);
        let range = self.range(index);
        let age = self.period.wrapping_sub(range.taken_in);
        let least_age =
            if range.totals.used == 0 { PERIODS_UNUSED } else { PERIODS_UNUSED_AMONG_BLOCKS };
        if age > least_age && range.is_in(Set::Loose) {
            self.release(index, Word::idle, effort, kernel);
        } else if age > PERIODS_UNUSED && range.is_in(Set::Spare) {
            self.release(index, Word::spare, effort, kernel);
        }
        true
    }

    /// Returns all that is idle, and says how much that was.
    pub fn trim(&mut self, kernel: &mut impl Kernel) -> usize {
        let before = self.totals.idle;
        for index in self.indices(&(self.start..self.end)) {
            if self.range(index).totals.idle > 0 && !self.range(index).is_pinned {
                self.release(index, Word::idle, &mut Effort(0), kernel);
            }
        }
        before - self.totals.idle
    }

    /// Unmaps free pages, which then count as used for good. Returns their length.
    pub fn unmap_free_pages(&mut self, kernel: &mut impl Kernel) -> usize {
        let (mut left, mut unmapped) = (self.start..self.end, 0);
        while let Some(run) = self.next_run(&mut left, |word| !word.used, |word| word.used) {
            if self.indices(&run).any(|index| self.range(index).is_pinned) {
                continue;
            }
            // This is the last chance to keep khugepaged from what stays of the ranges at each end.
            for edge in
                [run.start, run.end].into_iter().filter(|it| !it.is_multiple_of(RANGE_BYTES))
            {
                self.split(edge, &mut Effort(0), kernel);
            }
            if kernel.unmap(run.clone()) {
                self.change_words(&run, |word, mask| {
                    word.used |= mask;
                    word.resident &= !mask;
                    word.surplus &= !mask;
                });
                // Neither advice nor an audit may reach whatever is mapped there next.
                for index in self.indices(&run) {
                    self.range_mut(index).has_gaps = true;
                }
                unmapped += run.len();
            }
        }
        self.set_aside += unmapped;
        unmapped
    }
}
