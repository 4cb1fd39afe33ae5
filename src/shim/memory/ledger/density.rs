//! Learning how much of its blocks a program touches.
//!
//! On small pages the kernel knows: what is resident was touched. Under a huge page, or in memory
//! that was used before, one page in each word is a probe, and stands for the rest.

use core::ops::Range;

use super::kernel::{Kernel, Probe};
use super::range::{PAGE_BYTES, RANGE_BYTES, RANGE_WORDS, RangeState, Set, WORD_BYTES};
use super::{Effort, Ledger, overlap, word_number};

const SPOT_CHECK_BYTES: usize = 8 << 20;
const DISTRUSTED_BYTES: usize = 64 << 20;
/// These bound the work of one call.
const MOST_AUDITED_RANGES: usize = 64;
const MOST_PASSED_RANGES: usize = 4096;

/// The share that was touched of the memory measured lately, in 256ths. The latest counts for half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Density(pub u8);

impl Density {
    pub const UNKNOWN: Self = Self(0);

    pub fn of(touched: usize, measured: usize) -> Self {
        match (255 * touched).checked_div(measured) {
            Some(share) if measured >= WORD_BYTES => Self(share.clamp(1, 255) as u8),
            _ => Self::UNKNOWN,
        }
    }

    /// Whether huge pages are likely to be filled. The budget bounds what a wrong answer costs.
    pub fn is_dense(self) -> bool {
        self.0 >= 176
    }

    /// Whether it is clear that they would not be.
    pub fn is_sparse(self) -> bool {
        (1..112).contains(&self.0)
    }

    /// Whether huge pages would not even save time.
    pub fn is_bare(self) -> bool {
        (1..56).contains(&self.0)
    }

    pub fn followed_by(self, later: Self) -> Self {
        match (self, later) {
            (Self::UNKNOWN, only) | (only, Self::UNKNOWN) => only,
            _ => Self(self.0.midpoint(later.0)),
        }
    }
}

/// The page that stands for the word at `start`: always the same one, if it is among `pages`.
/// It is scattered, so that a program's regular pattern cannot hide from it.
#[inline(always)]
pub(super) fn probe_page(start: usize, pages: &Range<usize>) -> Option<usize> {
    let part = overlap(pages, &(start..start + WORD_BYTES));
    let usual = usual_probe_page(start);
    let count = part.end.checked_sub(part.start).filter(|&bytes| bytes > 0)? / PAGE_BYTES;
    let other = part.start + (usual - start) / PAGE_BYTES * count / 64 * PAGE_BYTES;
    Some(if part.contains(&usual) { usual } else { other })
}

#[inline(always)]
pub(super) fn usual_probe_page(start: usize) -> usize {
    start + ((start / WORD_BYTES).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) * PAGE_BYTES
}

impl RangeState {
    /// The probe of the word at `start`, while its page is in use and in doubt.
    #[inline(always)]
    pub(super) fn probe(&self, start: usize) -> Option<Probe> {
        let number = word_number(start);
        let (word, page) = (self.words[number], self.probes[number].checked_sub(1)? % 64);
        ((word.used & (word.surplus | !word.resident)) >> page & 1 != 0).then_some(Probe {
            page: start + usize::from(page) * PAGE_BYTES,
            is_marked: self.marked >> number & 1 != 0,
        })
    }
}

impl Ledger {
    /// In a sparse arena, it is enough to know that a freed block has been touched only at its start.
    pub(super) fn knows_what_is_resident(&self) -> bool {
        self.density.is_sparse() && self.until_trusted == 0
    }

    /// Call this for pages of a freed block that stay `used`. Those that are resident become risk,
    /// because the next owner may not touch them.
    #[inline(always)]
    pub(super) fn doubt(&mut self, pages: &Range<usize>) {
        if self.count(pages, |word| word.resident & !word.surplus) > 0 {
            self.change(pages, |range, start, mask| {
                let word = &mut range.words[word_number(start)];
                word.surplus |= if range.is_pinned { 0 } else { mask & word.resident };
                // Old contents would pass for the next owner's.
                range.probes[word_number(start)] = 0;
            });
        }
    }

    /// Call this with each block as it is freed. One page in many shows whether that still holds.
    #[inline(always)]
    pub(super) fn spot_check(&mut self, block: &Range<usize>, kernel: &mut impl Kernel) {
        if !self.density.is_sparse() {
            return;
        }
        self.until_trusted = self.until_trusted.saturating_sub(block.len());
        self.until_spot_check = self.until_spot_check.saturating_sub(block.len());
        if self.until_spot_check == 0 {
            // At random, or a program's regular pattern could hide from it.
            self.random =
                self.random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(block.start | 1);
            self.until_spot_check = (self.random >> 32) % (2 * SPOT_CHECK_BYTES);
            // Nearer the start on the whole, since blocks fill from there. Odd, since none begins there.
            let share = self.random >> 56;
            let first = (block.start + PAGE_BYTES).next_multiple_of(PAGE_BYTES);
            let offset = block.end.saturating_sub(first) * share * share / 65536;
            let page = (first + offset) & !(PAGE_BYTES - 1) | PAGE_BYTES;
            let page = page.min(block.end - 1);
            let is_known = self.word(page).resident >> (page / PAGE_BYTES % 64) & 1 != 0;
            if !is_known && kernel.is_resident(page) != Some(false) {
                self.until_trusted = DISTRUSTED_BYTES;
                // Others may be filled too. One block is too little for a verdict on the arena.
                self.visit_backlog(|ledger, index| ledger.measure(index, kernel));
            } else if is_known && self.until_trusted > 0 {
                // The measuring does not reach every range, so it must not end the distrust.
                self.until_trusted = DISTRUSTED_BYTES;
            } else if is_known {
                // That says nothing of the pages that count as absent, so the next block is checked too.
                self.until_spot_check = 0;
            }
        }
    }

    /// Brings what is known of a range up to date.
    pub(super) fn measure(&mut self, index: usize, kernel: &mut impl Kernel) {
        if self.range(index).has_gaps {
            return;
        }
        let bytes = self.bytes_of(index..index + 1);
        let present = kernel.resident(bytes.start);
        self.can_see = present.is_some();
        self.change(&bytes, |range, start, _| {
            let number = word_number(start);
            let present = present.map(|words| words[number]);
            // Reading an absent page would map one, or wake the program's own fault handler.
            let is_present = |probe: &Probe| {
                present.is_none_or(|bits| bits >> (probe.page / PAGE_BYTES % 64) & 1 != 0)
            };
            let probe = range.probe(start).filter(is_present);
            let word = &mut range.words[number];
            let is_in_doubt = present.is_none() || word.used & word.surplus != 0;
            let is_written = probe.filter(|_| is_in_doubt).is_some_and(|it| kernel.probe(it));
            let newly_resident = word.used & !word.resident & !word.surplus;
            match present {
                // khugepaged fills whatever is absent.
                Some(_) if range.is_huge => {}
                Some(present) => {
                    word.resident = present & (word.dirty | word.surplus);
                    word.surplus &= present;
                }
                None => word.resident |= word.surplus | if is_written { word.used } else { 0 },
            }
            let has_filled_the_rest = newly_resident.count_ones() > word.used.count_ones() / 2
                && newly_resident & !word.resident == 0;
            if is_written || has_filled_the_rest {
                word.surplus &= !word.used;
            }
        });
    }

    /// Measures a range and learns from it. Another thread may still be filling its block, so
    /// only `thread`'s own ranges can count as sparse, or anyone's if there is none.
    pub(super) fn audit(
        &mut self,
        index: usize,
        thread: Option<u32>,
        kernel: &mut impl Kernel,
    ) -> Density {
        self.measure(index, kernel);
        let is_awaited = !overlap(&self.awaited, &self.bytes_of(index..index + 1)).is_empty();
        let (period, range) = (self.period, self.range_mut(index));
        let found = Density::of(range.totals.backed, range.totals.used);
        let is_too_soon = match thread {
            Some(thread) => thread != range.taken_by || is_awaited,
            // A review may run in the very call that hands the block out.
            None => is_awaited && range.taken_in == period,
        };
        if is_too_soon && !found.is_dense() {
            return Density::UNKNOWN;
        }
        let [is_news, is_long] = [&mut range.is_unaudited, &mut range.is_long].map(core::mem::take);
        self.refile(index);
        // Little of the first range is in use, and a program's first blocks are often tables for later.
        if is_news && index > 0 || found.is_dense() {
            self.density = self.density.followed_by(found);
            if is_long {
                self.long_density = self.long_density.followed_by(found);
            }
        }
        self.cancel_untouched_huge_page(index, kernel);
        if self.range(index).totals.backed >= RANGE_BYTES / 16 * 15 {
            self.mend(self.address_of(index), kernel);
        }
        found
    }

    /// Call this before a long block is given back. If each is freed before the next is taken, no
    /// other audit sees one.
    pub(super) fn audit_first_freed(&mut self, block: &Range<usize>, kernel: &mut impl Kernel) {
        if self.long_density == Density::UNKNOWN {
            self.awaited = 0..0;
            self.audit(self.index_of(block.start + RANGE_BYTES / 2), None, kernel);
        }
    }

    /// Advice costs nothing until the range is touched, so it can still be taken back.
    fn cancel_untouched_huge_page(&mut self, index: usize, kernel: &mut impl Kernel) {
        let (range, bytes) = (self.range(index), self.bytes_of(index..index + 1));
        if range.is_huge
            && range.totals.risk > RANGE_BYTES / 2
            && kernel.resident(bytes.start) == Some([0; RANGE_WORDS])
            && self.advise(index..index + 1, false, kernel)
            // Another thread may have touched it meanwhile.
            && kernel.resident(bytes.start) == Some([0; RANGE_WORDS])
        {
            self.change_words(&bytes, |word, _| (word.resident, word.surplus) = (0, 0));
        }
    }

    /// Visits the next ranges whose audits a sparse arena has put off.
    #[cold]
    pub(super) fn visit_backlog(&mut self, mut visit: impl FnMut(&mut Self, usize)) {
        for _ in 0..MOST_AUDITED_RANGES {
            let next = self.next_in(Set::Unaudited, self.audit_cursor);
            self.audit_cursor = next.map_or(0, |index| index + 1);
            let Some(index) = next else { break };
            visit(self, index);
        }
    }

    /// Audits up to `most` members of a set, in turn, while they prove dense.
    pub(super) fn audit_some(
        &mut self,
        set: Set,
        most: usize,
        thread: Option<u32>,
        kernel: &mut impl Kernel,
    ) {
        let (mut first, mut sparse) = (None, 0);
        for _ in 0..most {
            let next = self.next_to_audit(set);
            let Some(index) = next.filter(|&index| first != Some(index) && sparse < 2) else {
                break;
            };
            (first, self.audit_cursor) = (first.or(next), index + 1);
            let found = self.audit(index, thread, kernel);
            sparse += usize::from(found != Density::UNKNOWN && !found.is_dense());
        }
    }

    /// Drops the next ranges unaudited: in a queue that kept growing, blocks that are filled would
    /// wait long for their turn. Short blocks say nothing of long ones, and risk must be looked at.
    pub(super) fn pass_over(&mut self, is_long: bool) {
        let may_pass = |range: &RangeState| range.totals.risk == 0 && (is_long || !range.is_long);
        for _ in 0..MOST_PASSED_RANGES {
            let next = self.next_to_audit(Set::Unaudited);
            let Some(index) = next.filter(|&it| may_pass(self.range(it))) else { break };
            self.audit_cursor = index + 1;
            let range = self.range_mut(index);
            (range.is_unaudited, range.is_long) = (false, false);
            self.refile(index);
        }
    }

    fn next_to_audit(&mut self, set: Set) -> Option<usize> {
        self.next_in(set, self.audit_cursor).or_else(|| self.lowest(set))
    }

    /// Looks again at memory that the program may have filled since it was handed out.
    pub fn review(&mut self, effort: &mut Effort, kernel: &mut impl Kernel) {
        for set in [Set::Unaudited, Set::Risky] {
            effort.spend(self.lowest(set).map_or(0, |_| 32 * Effort::CALL));
            self.audit_some(set, 32, None, kernel);
        }
    }
}
