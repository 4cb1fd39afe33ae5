//! The ledger: the state of every page of one stretch of addresses, and the decisions that follow
//! from it. All here is a plain value, which reaches the process only through a [`Kernel`].
//!
//! Memory is judged against glibc. What glibc would hold too is never a reason to hurry. The rest
//! is *surplus*: huge pages that nobody has filled yet, and freed memory that glibc would have
//! returned. Surplus is what the promise limits, whether it lies free or a new block inherits it.

mod bins;
pub mod budget;
mod cache;
mod copying;
mod density;
mod gaps;
mod handout;
pub mod holes;
mod kernel;
mod range;
mod release;
mod seats;
mod slices;
pub mod spans;
mod table;
#[cfg(test)]
mod tests;

use core::ops::Range;

pub use density::Density;
pub use handout::{Handout, Order};
pub use kernel::{Extension, Kernel, Probe};
pub use range::{PAGE_BYTES, RANGE_BYTES, RANGE_WORDS, Totals};
use range::{Pages, RangeState, SETS, Set, WORD_BYTES, Word};
pub use release::Effort;
pub use slices::{NOTES_OFFSET, Share, Use};
use table::{Table, Zeroable};

pub const MIB: usize = 1 << 20;

/// The last sixty-fourths of a ledger's addresses each hold one table.
const TABLES: usize = 4;
/// Each change of advice between neighbours splits a mapping, and a process may have 65,530.
const MOST_BOUNDARIES: usize = 8192;

struct Group {
    /// A bit for each range.
    sets: [u64; SETS],
    ranges: [RangeState; 64],
}

// SAFETY: it has only numbers and booleans.
unsafe impl Zeroable for Group {}

pub struct Ledger {
    /// What is mapped.
    start: usize,
    end: usize,
    /// How far it may grow.
    limit: usize,
    groups: Table<Group>,
    /// For each set, no group before this one has a member.
    first_groups: [usize; SETS],
    totals: Totals,
    loose: usize,
    /// The part of the used bytes that can never hold a block: unmapped, or mimalloc's records.
    set_aside: usize,
    boundaries: usize,
    /// Of all blocks, and of the long ones alone.
    density: Density,
    long_density: Density,
    /// The kernel has said which pages are resident, so only surplus needs probes.
    can_see: bool,
    /// The bytes to be freed before the next spot check, and before spot checks are trusted again.
    until_spot_check: usize,
    until_trusted: usize,
    random: usize,
    /// Risk that has been added since the latest audit.
    unaudited: usize,
    /// When growth last led to one.
    audited_at: usize,
    /// Taken lately from discarded gaps, or while sparse. The totals miss that growth until an audit.
    refilled: usize,
    /// The start of the latest long block.
    latest_long: usize,
    /// That block and the untouched ones just before it, none of which counts as sparse yet.
    awaited: Range<usize>,
    /// The ranges at which audits and ageing go on.
    audit_cursor: usize,
    age_cursor: usize,
    has_aged_empty: bool,
    period: u32,
    /// How many slices have been taken from untouched memory.
    fresh_slices: u32,
    first_seat: u8,
    is_shared: bool,
    news: News,
}

/// What has happened since [`Ledger::take_news`] was last called.
#[derive(Clone, Copy, Debug, Default)]
pub struct News {
    /// Handed out from memory that had not been used since it was mapped or discarded.
    pub fresh: usize,
    pub returned: usize,
}

impl Ledger {
    /// The length of `addresses` is a power of two.
    pub const fn new(addresses: Range<usize>) -> Self {
        Self {
            start: addresses.start,
            end: addresses.start,
            limit: table_start(&addresses, TABLES - 1),
            groups: Table::at(table_start(&addresses, 0)),
            first_groups: [0; _],
            totals: Totals::ZERO,
            loose: 0,
            set_aside: 0,
            boundaries: 0,
            density: Density::UNKNOWN,
            long_density: Density::UNKNOWN,
            can_see: false,
            until_spot_check: 0,
            until_trusted: 0,
            random: 0,
            unaudited: 0,
            audited_at: 0,
            refilled: 0,
            latest_long: 0,
            awaited: 0..0,
            audit_cursor: 0,
            age_cursor: 0,
            has_aged_empty: false,
            period: 0,
            fresh_slices: 0,
            first_seat: 0,
            is_shared: false,
            news: News { fresh: 0, returned: 0 },
        }
    }

    pub fn is_placed(&self) -> bool {
        self.start != 0
    }

    pub fn totals(&self) -> Totals {
        Totals { used: self.totals.used - self.set_aside, ..self.totals }
    }

    /// The idle bytes that will go back if they stay unused.
    pub fn loose(&self) -> usize {
        self.loose
    }

    pub fn density(&self) -> Density {
        self.density
    }

    pub fn news(&self) -> News {
        self.news
    }

    pub fn take_news(&mut self) -> News {
        core::mem::take(&mut self.news)
    }

    /// Maps memory up to `end` at least. It grows by a quarter, so little is mapped that is not used.
    #[inline(always)]
    fn reach(&mut self, end: usize, kernel: &mut impl Kernel) -> Option<()> {
        if end <= self.end { Some(()) } else { self.extend(end, kernel) }
    }

    #[cold]
    fn extend(&mut self, least: usize, kernel: &mut impl Kernel) -> Option<()> {
        (least <= self.limit).then_some(())?;
        let step = ((self.end - self.start) / 4).clamp(4 * MIB, 1024 * MIB);
        let wanted = least.max(self.end + step).next_multiple_of(RANGE_BYTES).min(self.limit);
        let mapped = kernel.extend(self.end..wanted)?;
        let end = mapped.end.min(self.limit);
        if self.groups.reach(self.index_of(end) / 64, kernel).is_none() {
            self.limit = self.end;
            return None;
        }
        let added = self.indices(&(self.end..end));
        self.end = end;
        for index in added {
            let is_pinned = self.address_of(index) < mapped.pinned_end;
            let range = self.range_mut(index);
            (range.is_pinned, range.is_huge) = (is_pinned, is_pinned || mapped.is_huge);
            self.refile(index);
        }
        Some(())
    }

    #[inline(always)]
    fn index_of(&self, address: usize) -> usize {
        (address - self.start) / RANGE_BYTES
    }

    #[inline(always)]
    fn address_of(&self, index: usize) -> usize {
        self.start + index * RANGE_BYTES
    }

    fn bytes_of(&self, indices: Range<usize>) -> Range<usize> {
        self.address_of(indices.start)..self.address_of(indices.end)
    }

    /// The ranges that `bytes` touches.
    #[inline(always)]
    fn indices(&self, bytes: &Range<usize>) -> Range<usize> {
        self.index_of(bytes.start)..self.index_of(bytes.end + RANGE_BYTES - 1)
    }

    #[inline(always)]
    fn range(&self, index: usize) -> &RangeState {
        &self.groups[index / 64].ranges[index % 64]
    }

    #[inline(always)]
    fn range_mut(&mut self, index: usize) -> &mut RangeState {
        &mut self.groups[index / 64].ranges[index % 64]
    }

    /// The bytes of `pages` whose bits `select` sets.
    fn count(&self, pages: &Range<usize>, select: impl Fn(Word) -> u64) -> usize {
        let count = |start| Pages::of(pages, start).bytes_in(select(self.word(start)));
        word_starts(pages).map(count).sum()
    }

    /// Whether a block there would be reusing memory, rather than adding to it.
    fn holds_most_of(&self, block: &Range<usize>) -> bool {
        let pages = touched_pages(block, PAGE_BYTES);
        pages.end <= self.end && 2 * self.count(&pages, |it| it.dirty | it.surplus) > pages.len()
    }

    fn first_page(&self, pages: Range<usize>, select: impl Fn(Word) -> u64) -> Option<usize> {
        word_starts(&pages).find_map(|start| {
            let bits = Pages::of(&pages, start).mask & select(self.word(start));
            (bits != 0).then(|| start + bits.trailing_zeros() as usize * PAGE_BYTES)
        })
    }

    /// From the first page that `begins` selects to the next that `ends` does. Leaves the rest in `left`.
    fn next_run(
        &self,
        left: &mut Range<usize>,
        begins: impl Fn(Word) -> u64,
        ends: impl Fn(Word) -> u64,
    ) -> Option<Range<usize>> {
        let start = self.first_page(left.clone(), begins)?;
        left.start = self.first_page(start..left.end, ends).unwrap_or(left.end);
        Some(start..left.start)
    }

    #[inline(always)]
    fn word(&self, address: usize) -> Word {
        self.range(self.index_of(address)).words[word_number(address)]
    }

    /// The only way in which a page changes. `edit` gets each range and its part of `pages`, and
    /// returns the difference that it has made.
    #[inline(always)]
    fn edit(
        &mut self,
        pages: &Range<usize>,
        mut edit: impl FnMut(&mut RangeState, &Range<usize>) -> Totals,
    ) {
        let mut at = pages.start;
        while at < pages.end {
            let (index, part) =
                (self.index_of(at), at..pages.end.min((at | (RANGE_BYTES - 1)) + 1));
            let range = self.range_mut(index);
            let difference = edit(range, &part);
            range.totals = range.totals.plus(difference);
            self.totals = self.totals.plus(difference);
            self.refile(index);
            at = part.end;
        }
    }

    /// `change` may alter any of the bits that its mask has.
    fn change(
        &mut self,
        pages: &Range<usize>,
        mut change: impl FnMut(&mut RangeState, usize, u64),
    ) {
        self.edit(pages, |range, part| {
            sum_over_words(part, |start, pages| {
                let before = range.words[word_number(start)].totals(pages);
                change(range, start, pages.mask);
                range.words[word_number(start)].totals(pages).minus(before)
            })
        });
    }

    fn change_words(&mut self, pages: &Range<usize>, mut change: impl FnMut(&mut Word, u64)) {
        self.change(pages, |range, start, mask| change(&mut range.words[word_number(start)], mask));
    }

    /// Puts a range on the sets that it now belongs on.
    #[inline(always)]
    fn refile(&mut self, index: usize) {
        let range = self.range(index);
        let sets = range.membership();
        if sets != range.sets || range.is_in(Set::Loose) {
            self.move_between_sets(index, sets);
        }
    }

    #[inline(never)]
    fn move_between_sets(&mut self, index: usize, sets: u16) {
        let group = &mut self.groups[index / 64];
        let range = &mut group.ranges[index % 64];
        let mut changed = sets ^ core::mem::replace(&mut range.sets, sets);
        let loose = if range.is_in(Set::Loose) { range.totals.idle } else { 0 };
        let before = core::mem::replace(&mut range.loose_pages, (loose / PAGE_BYTES) as u16);
        self.loose = self.loose + loose - usize::from(before) * PAGE_BYTES;
        while changed != 0 {
            let set = changed.trailing_zeros() as usize % SETS;
            group.sets[set] ^= 1 << (index % 64);
            self.first_groups[set] = self.first_groups[set].min(index / 64);
            changed &= changed - 1;
        }
    }

    fn group_count(&self) -> usize {
        self.index_of(self.end).div_ceil(64)
    }

    fn lowest(&mut self, set: Set) -> Option<usize> {
        let found = self.next_in(set, 0);
        self.first_groups[set as usize] = found.map_or(self.group_count(), |index| index / 64);
        found
    }

    /// The first member at or after `from`.
    fn next_in(&self, set: Set, from: usize) -> Option<usize> {
        let groups = self.first_groups[set as usize].max(from / 64)..self.group_count();
        groups.into_iter().find_map(|group| {
            let skipped = if group == from / 64 { from % 64 } else { 0 };
            let members = self.groups[group].sets[set as usize] & u64::MAX << skipped;
            (members != 0).then(|| 64 * group + members.trailing_zeros() as usize)
        })
    }

    /// The last range that is on both sets.
    fn highest(&self, set: Set, also: Set) -> Option<usize> {
        (self.first_groups[set as usize]..self.group_count()).rev().find_map(|group| {
            let sets = &self.groups[group].sets;
            Some(64 * group + (sets[set as usize] & sets[also as usize]).checked_ilog2()? as usize)
        })
    }

    /// Gives some ranges the same advice, and returns whether they have it.
    fn advise(
        &mut self,
        mut indices: Range<usize>,
        is_huge: bool,
        kernel: &mut impl Kernel,
    ) -> bool {
        if indices.clone().all(|index| self.range(index).is_huge == is_huge) {
            return true;
        }
        let count = self.index_of(self.end);
        let is_huge_at = |ledger: &Self, index| index < count && ledger.range(index).is_huge;
        if self.boundaries >= MOST_BOUNDARIES {
            if is_huge && !is_huge_at(self, indices.start.wrapping_sub(1)) {
                return false;
            }
            while !is_huge && is_huge_at(self, indices.end) && !self.range(indices.end).has_gaps {
                indices.end += 1;
            }
        }
        let boundaries = |ledger: &Self| {
            let differs =
                |&at: &usize| is_huge_at(ledger, at.wrapping_sub(1)) != is_huge_at(ledger, at);
            (indices.start..=indices.end).filter(differs).count()
        };
        if indices.clone().any(|index| self.range(index).has_gaps)
            || !kernel.advise(self.bytes_of(indices.clone()), is_huge)
        {
            return false;
        }
        let before = boundaries(self);
        for index in indices.clone() {
            let range = self.range_mut(index);
            range.is_huge = is_huge || range.is_pinned;
            self.refile(index);
        }
        self.boundaries = (self.boundaries + boundaries(self)).saturating_sub(before);
        true
    }

    /// Ends all advice for huge pages. Those that exist stay.
    pub fn withdraw_advice(&mut self, kernel: &mut impl Kernel) {
        let all = self.indices(&(self.start..self.end));
        if !self.advise(all.clone(), false, kernel) {
            all.for_each(|index| _ = self.advise(index..index + 1, false, kernel));
        }
    }

    /// Takes back whole kernel pages.
    #[inline(always)]
    fn give(&mut self, pages: &Range<usize>) {
        if pages.contains(&(self.latest_long + WORD_BYTES)) {
            self.awaited = 0..0;
        }
        self.edit(pages, |range, part| {
            range.is_stuck = false;
            match part.len() {
                RANGE_BYTES => range.give_all(),
                _ => {
                    sum_over_words(part, |start, pages| range.words[word_number(start)].give(pages))
                }
            }
        });
    }

    /// Notes that the pages of these bytes are resident, as they would be on glibc.
    #[inline(always)]
    pub fn note_written(&mut self, bytes: &Range<usize>, page_bytes: usize) {
        let pages = touched_pages(bytes, page_bytes);
        let is_news = |start| {
            let word = self.word(start);
            Pages::of(&pages, start).mask & (word.surplus | !word.resident) != 0
        };
        if word_starts(&pages).any(is_news) {
            self.change_words(&pages, |word, mask| {
                word.surplus &= !mask;
                word.resident |= mask;
            });
        }
    }

    /// Notes that glibc would have returned these free pages.
    fn call_surplus(&mut self, pages: &Range<usize>) {
        let is_known = self.knows_what_is_resident();
        for index in self.indices(pages) {
            let range = self.range(index);
            if !range.is_pinned && (range.totals.kept > 0 || !is_known) {
                self.change_words(
                    &overlap(pages, &self.bytes_of(index..index + 1)),
                    |word, mask| {
                        word.surplus |=
                            mask & word.idle() & if is_known { word.resident } else { u64::MAX };
                    },
                );
            }
        }
    }

    /// The same for the empty ranges in some free bytes. glibc may well keep those, but on huge
    /// pages they are cheap to have again. A sparse one would be dear, and holds little.
    fn call_empty_ranges_surplus(&mut self, bytes: &Range<usize>) {
        for index in self.indices(bytes) {
            let Totals { used, kept, .. } = self.range(index).totals;
            let was_filled = kept >= RANGE_BYTES / 2 && !self.density.is_sparse();
            if used == 0 && (was_filled || self.range(index).is_huge) {
                self.call_surplus(&self.bytes_of(index..index + 1));
            }
        }
    }
}

const fn table_start(addresses: &Range<usize>, number: usize) -> usize {
    addresses.end - (number + 1) * ((addresses.end - addresses.start) / 64)
}

#[inline(always)]
fn word_starts(pages: &Range<usize>) -> impl Iterator<Item = usize> + use<> {
    let end = if pages.is_empty() { 0 } else { (pages.end - 1) / WORD_BYTES + 1 };
    (pages.start / WORD_BYTES..end).map(|word| word * WORD_BYTES)
}

#[inline(always)]
fn sum_over_words(pages: &Range<usize>, mut each: impl FnMut(usize, Pages) -> Totals) -> Totals {
    let mut sum = Totals::ZERO;
    for start in word_starts(pages) {
        sum = sum.plus(each(start, Pages::of(pages, start)));
    }
    sum
}

#[inline(always)]
fn word_number(address: usize) -> usize {
    address / WORD_BYTES % RANGE_WORDS
}

#[inline(always)]
fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The pages, of a size that is a power of two, that `bytes` touches.
#[inline(always)]
fn touched_pages(bytes: &Range<usize>, page: usize) -> Range<usize> {
    bytes.start & !(page - 1)..(bytes.end + page - 1) & !(page - 1)
}

/// Those that lie wholly in it.
#[inline(always)]
fn whole_pages(bytes: &Range<usize>, page: usize) -> Range<usize> {
    (bytes.start + page - 1) & !(page - 1)..bytes.end & !(page - 1)
}
