//! Handing pages out: which get huge pages, what a block may inherit, and what `calloc` must clear.

use core::ops::Range;

use super::budget::Room;
use super::density::{Density, probe_page, usual_probe_page};
use super::kernel::{Kernel, Probe};
use super::range::{PAGE_BYTES, RANGE_BYTES, RangeState, Set, Totals, WORD_BYTES, Word};
use super::{
    Ledger, MIB, overlap, sum_over_words, touched_pages, whole_pages, word_number, word_starts,
};

/// Where blocks have been dense, `calloc` clears one this short without asking what is resident.
const MOST_CLEARED_BYTES: usize = 64 << 10;

const LONG_BYTES: usize = MIB;

/// What the ledger needs to know of a request, besides its size.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub is_zeroed: bool,
    /// A number that tells the calling thread from others.
    pub thread: u32,
    pub room: Room,
}

/// A block that still needs [`Self::finish`], which can fault and so runs outside any lock.
#[must_use]
pub struct Handout {
    pub(super) block: Range<usize>,
    /// A bit for each of the block's words whose probe needs markers.
    marks: u128,
    /// What must be cleared: its first page, a part of its middle, and its last page.
    pub(super) stale: [Range<usize>; 3],
}

impl Handout {
    /// A block that has not left the ledger's `used` pages since it was last handed out.
    pub fn again(block: Range<usize>, is_zeroed: bool) -> Self {
        let stale = [0..0, if is_zeroed { block.clone() } else { 0..0 }, 0..0];
        Self { block, marks: 0, stale }
    }

    /// Chooses the probe for the word at `start`, before the block's pages there are taken.
    #[inline(never)]
    fn place_probe(
        &mut self,
        range: &mut RangeState,
        start: usize,
        is_zeroed: bool,
        is_dense: bool,
    ) {
        let (number, position) =
            (word_number(start), start / WORD_BYTES - self.block.start / WORD_BYTES);
        let page = probe_page(start, &probed_pages(&self.block));
        if range.probe(start).is_some() && page != Some(usual_probe_page(start)) {
            return;
        }
        let (word, page) = (range.words[number], page.map(|page| page / PAGE_BYTES % 64));
        let has = |bits: u64| page.is_some_and(|page| bits >> page & 1 != 0);
        // Markers make a new huge page resident, so it gets them only if it is likely to be filled.
        let is_marked = has(word.surplus & word.resident)
            && (is_dense || has(word.dirty))
            && !is_zeroed
            && position < 128;
        // Old contents would pass for the program's own.
        let is_blank = is_zeroed || !has(word.surplus & word.dirty);
        range.probes[number] =
            page.filter(|_| is_marked || is_blank).map_or(0, |page| page as u8 + 1);
        range.marked = range.marked & !(1 << number) | u8::from(is_marked) << number;
        self.marks |= u128::from(is_marked) << (position % 128);
    }

    /// Returns the block's address.
    #[inline(always)]
    pub fn finish(mut self, kernel: &mut impl Kernel) -> usize {
        self.stale.into_iter().filter(|it| !it.is_empty()).for_each(|it| kernel.zero(it));
        while self.marks != 0 {
            let word = self.block.start / WORD_BYTES + self.marks.trailing_zeros() as usize;
            probe_page(word * WORD_BYTES, &probed_pages(&self.block))
                .inspect(|&it| kernel.mark(it));
            self.marks &= self.marks - 1;
        }
        self.block.start
    }
}

/// The first page proves nothing, since nearly every block is touched there.
#[inline(always)]
fn probed_pages(block: &Range<usize>) -> Range<usize> {
    whole_pages(&(block.start + 1..block.end), PAGE_BYTES)
}

impl Ledger {
    /// Hands out free bytes, which are mapped.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        block: Range<usize>,
        order: Order,
        kernel: &mut impl Kernel,
    ) -> Handout {
        let pages = touched_pages(&block, kernel.page_bytes());
        let mut handout = Handout::again(block.clone(), false);
        let is_sparse = self.density.is_sparse();
        if is_sparse && order.room.is_tight && self.refilled >= RANGE_BYTES {
            self.refilled = 0;
            self.visit_backlog(|ledger, index| _ = ledger.audit(index, Some(order.thread), kernel));
        }
        let needs_care =
            |index| self.range(index).is_in(Set::Vacant) || self.range(index).totals.spare > 0;
        let needed_care = self.indices(&pages).any(needs_care);
        if needed_care {
            self.prepare(&pages, order, kernel);
        } else if self.refilled >= RANGE_BYTES && !is_sparse {
            self.refilled = 0;
            self.audit_some(Set::Unaudited, 8, Some(order.thread), kernel);
        }
        let first_word = block.start..block.start + size_of::<u64>();
        if pages.len() >= LONG_BYTES {
            let Range { start, end } =
                if needed_care && !self.awaited.is_empty() { &self.awaited } else { &block };
            self.awaited = block.start.min(*start)..block.end.max(*end);
            self.latest_long = block.start;
            // Old contents would pass for a header.
            let first_page = touched_pages(&first_word, PAGE_BYTES);
            if needed_care && self.count(&first_page, |word| word.dirty & word.resident) > 0 {
                handout.stale[0] = first_word.clone();
            }
        }
        if order.is_zeroed {
            handout.stale = self.find_stale(&block, order.room, kernel);
        }
        // glibc's header would make the first page resident.
        self.note_written(&first_word, PAGE_BYTES);
        let can_see = self.can_see;
        let (is_dense, period, risk_before) =
            (self.density.is_dense(), self.period, self.totals.risk);
        let mut fresh = 0;
        self.edit(&pages, |range, part| {
            (range.taken_in, range.taken_by) = (period, order.thread);
            range.is_long |= part.len() >= LONG_BYTES;
            let Totals { used, idle, kept, spare, .. } = range.totals;
            if part.len() == RANGE_BYTES && used + spare == 0 && can_see {
                range.is_unaudited |= kept < RANGE_BYTES;
                fresh += RANGE_BYTES - idle;
                return range.take_all();
            }
            sum_over_words(part, |start, pages| {
                let word = range.words[word_number(start)];
                if pages.mask & (word.surplus | !word.resident) != 0 {
                    range.is_unaudited = true;
                    if pages.mask & word.surplus != 0 || !can_see {
                        handout.place_probe(range, start, order.is_zeroed, is_dense);
                    }
                }
                fresh += pages.bytes_in(!word.dirty);
                range.words[word_number(start)].take(pages)
            })
        });
        self.news.fresh += fresh;
        self.refilled += if needed_care && !is_sparse { 0 } else { fresh };
        self.unaudited += self.totals.risk.saturating_sub(risk_before);
        handout
    }

    /// Barely used buffers say little of a long block.
    pub fn density_for(&self, bytes: usize) -> Density {
        if bytes >= LONG_BYTES { self.long_density } else { self.density }
    }

    /// Credit is only for blocks that keep proving dense, which an awaited one has not.
    fn room_for(&self, pages: &Range<usize>, room: Room) -> usize {
        let is_proved =
            pages.len() < LONG_BYTES || self.long_density.is_dense() && self.awaited.is_empty();
        room.left(self.totals.risk, is_proved && self.density.is_dense())
    }

    /// Keeps the surplus that `pages` will inherit within the budget, and chooses the size of new pages.
    #[inline(never)]
    fn prepare(&mut self, pages: &Range<usize>, order: Order, kernel: &mut impl Kernel) {
        let (is_long, indices) = (pages.len() >= LONG_BYTES, self.indices(pages));
        let vacant = indices.clone().filter(|&index| self.range(index).is_in(Set::Vacant)).count();
        let density = self.density_for(pages.len());
        // The next block will start where a long one ends, so that takes more to spare.
        let stake = (vacant + if is_long { 2 } else { 0 }) * RANGE_BYTES;
        // An array that doubles is half empty at first.
        let deters = if is_long { Density::is_bare } else { Density::is_sparse };
        let is_deterred = deters(density) || deters(self.density);
        let is_staked = !is_deterred && vacant > 0 && order.room.stake >= stake;
        // Arrays are often allocated together and filled later. A barely used one has its start
        // written, but so has one with a header: while the stake lasts, neither counts as sparse.
        if is_long
            && (self.awaited.is_empty()
                || density.is_sparse()
                || !is_staked && !kernel.is_blank(self.latest_long))
        {
            self.awaited = 0..0;
        }
        self.look_before_taking(pages, vacant, order, kernel);
        let inherited = self.limit_inheritance(pages, vacant, order, kernel);
        let promising = match self.density_for(pages.len()) {
            it if it.is_dense() || is_staked => touched_pages(pages, RANGE_BYTES),
            // A block is nearly always filled from its start. If that stays on small pages, huge
            // ones for the rest cost a barely used buffer nothing.
            Density::UNKNOWN if !order.is_zeroed => {
                whole_pages(&(pages.start + WORD_BYTES..pages.end), RANGE_BYTES)
            }
            _ => self.start..self.start,
        };
        let promising = self.index_of(promising.start).max(1)..self.index_of(promising.end);
        let room = self.room_for(pages, order.room).saturating_sub(inherited);
        self.open(indices, promising, room, kernel);
    }

    /// Audits earlier blocks when that is due, and finds out what is resident among `pages`.
    fn look_before_taking(
        &mut self,
        pages: &Range<usize>,
        vacant: usize,
        order: Order,
        kernel: &mut impl Kernel,
    ) {
        let is_sparse = self.density_for(pages.len()).is_sparse();
        let has_room = 2 * (self.totals.risk + pages.len()) < order.room.most_risk;
        self.unaudited += vacant * RANGE_BYTES;
        let (interval, count) = match is_sparse {
            true => (8 * MIB, 1),
            false => (MIB, 1 + self.unaudited.div_ceil(RANGE_BYTES).min(16)),
        };
        // Every long block would bring an audit, but filling one takes about a tick of the clock.
        let is_settled = is_sparse && pages.len() >= LONG_BYTES && self.totals.risk < RANGE_BYTES;
        if self.unaudited >= interval
            && (vacant > 0 || !has_room)
            && !(is_settled && kernel.now() == self.audited_at)
        {
            (self.unaudited, self.audited_at) = (0, kernel.now());
            self.audit_some(Set::Unaudited, count, Some(order.thread), kernel);
            if is_sparse && self.density_for(pages.len()).is_sparse() {
                self.pass_over(pages.len() >= LONG_BYTES);
            }
        }
        // Little is gained by knowing more, as long as there is room to spare.
        if is_sparse && has_room {
            return;
        }
        for index in self.indices(pages) {
            let part = overlap(pages, &self.bytes_of(index..index + 1));
            if self.range(index).totals.spare > 0
                && self.count(&part, |it| it.spare() & !it.resident) > 0
            {
                self.measure(index, kernel);
            }
        }
    }

    /// Discards the spare memory among `pages` that the budget has no room for, and returns the rest.
    fn limit_inheritance(
        &mut self,
        pages: &Range<usize>,
        vacant: usize,
        order: Order,
        kernel: &mut impl Kernel,
    ) -> usize {
        let mut inherited = self.count(pages, Word::spare);
        let wanted = inherited
            + if self.density_for(pages.len()).is_dense() { vacant * RANGE_BYTES } else { 0 };
        if wanted > self.room_for(pages, order.room) {
            self.audit_some(Set::Risky, 2 + wanted / RANGE_BYTES, Some(order.thread), kernel);
        }
        for index in self.indices(pages).rev() {
            if inherited > self.room_for(pages, order.room) && order.room.may_discard {
                let part = overlap(pages, &self.bytes_of(index..index + 1));
                inherited = inherited.saturating_sub(self.count(&part, Word::spare));
                self.clean(index, kernel);
            }
        }
        inherited
    }

    /// Chooses pages for the vacant ones among some ranges: huge for those that are `promising`,
    /// until `room` is spent.
    pub(super) fn open(
        &mut self,
        mut indices: Range<usize>,
        promising: Range<usize>,
        mut room: usize,
        kernel: &mut impl Kernel,
    ) {
        while let Some(first) = indices.clone().find(|&index| self.range(index).is_in(Set::Vacant))
        {
            let gets_huge =
                |index| promising.contains(&index) && (index - first) < room / RANGE_BYTES;
            let is_alike = |&index: &usize| {
                self.range(index).is_in(Set::Vacant) && gets_huge(index) == gets_huge(first)
            };
            let run = first..first + (first..indices.end).take_while(is_alike).count();
            let is_huge =
                kernel.wants_only_huge_pages() || gets_huge(first) && kernel.has_huge_pages();
            indices.start = run.end;
            if !is_huge && run.clone().all(|index| !self.range(index).is_huge) {
                continue;
            }
            self.advise(run.clone(), is_huge, kernel);
            room = room.saturating_sub(if is_huge { run.len() * RANGE_BYTES } else { 0 });
            self.change(&self.bytes_of(run), |range, start, _| {
                let word = &mut range.words[word_number(start)];
                word.resident = if range.is_huge { u64::MAX } else { 0 };
                word.surplus = if range.is_pinned { 0 } else { word.resident };
            });
        }
    }

    /// The parts of a new block that are not zero. Memory that is mostly absent is discarded
    /// instead, so that a sparse table stays sparse.
    #[inline(never)]
    fn find_stale(
        &mut self,
        block: &Range<usize>,
        room: Room,
        kernel: &mut impl Kernel,
    ) -> [Range<usize>; 3] {
        let inner = whole_pages(block, kernel.page_bytes());
        // A read of an absent page makes the write after it interrupt every other running thread.
        let is_likely_filled = self.density.is_dense()
            && block.len() <= MOST_CLEARED_BYTES.min(room.left(self.totals.risk, false));
        if inner.is_empty() || is_likely_filled {
            self.change_words(&touched_pages(block, kernel.page_bytes()), |word, mask| {
                word.surplus |= mask & !word.resident;
                word.resident |= mask;
            });
            return [0..0, block.clone(), 0..0];
        }
        let if_dirty = |edge: Range<usize>| {
            let is_dirty = self.count(&touched_pages(&edge, PAGE_BYTES), |word| word.dirty) > 0;
            if is_dirty { edge } else { 0..0 }
        };
        let (head, tail) = (if_dirty(block.start..inner.start), if_dirty(inner.end..block.end));
        let mut dirty = word_starts(&inner).filter_map(|start| {
            let bits = super::Pages::of(&inner, start).mask & self.word(start).dirty;
            let end = start + (bits.checked_ilog2()? as usize + 1) * PAGE_BYTES;
            Some(start + bits.trailing_zeros() as usize * PAGE_BYTES..end)
        });
        let first = dirty.next().unwrap_or(0..0);
        let middle = first.start..dirty.last().map_or(first.end, |last| last.end);
        let is_resident = |ledger: &Self| {
            // Where glibc keeps memory it clears all of it, which is twenty times faster than faults.
            let share = if ledger.count(&middle, |word| word.surplus) > 0 { 12 } else { 1 };
            16 * ledger.count(&middle, |word| word.resident) >= share * middle.len()
        };
        if middle.len() > 4 * PAGE_BYTES && room.may_discard && !is_resident(self) {
            self.indices(&middle).for_each(|index| self.measure(index, kernel));
            // If the kernel will not tell, the last block's contents can.
            let sample =
                |eighth: usize| (middle.start + middle.len() / 8 * eighth) & !(PAGE_BYTES - 1);
            let is_written =
                |eighth| kernel.probe(Probe { page: sample(eighth), is_marked: false });
            let was_filled = !self.can_see && [2, 5, 7].into_iter().all(is_written);
            if !was_filled && !is_resident(self) && self.discard(&middle, kernel) {
                return [head, 0..0, tail];
            }
        }
        self.change_words(&middle, |word, mask| {
            word.dirty |= mask;
            word.resident |= mask;
        });
        [head, middle, tail]
    }
}
