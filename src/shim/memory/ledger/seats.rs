//! Pages that pass between seats. glibc would keep those apart, so what a block inherits from another
//! seat is surplus until it proves to be filled.

use core::ops::Range;

use super::range::{Pages, WORD_BYTES};
use super::{Ledger, overlap, word_number, word_starts};

impl Ledger {
    /// Whether several seats have had blocks here.
    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Call this before `seat` takes the pages of a block.
    #[inline(always)]
    pub(super) fn pass_to(&mut self, seat: u8, pages: &Range<usize>) {
        if self.first_seat == 0 {
            self.first_seat = seat;
        }
        self.is_shared |= seat != self.first_seat;
        if self.is_shared {
            self.pass_words_to(seat ^ self.first_seat, pages);
        }
    }

    #[inline(never)]
    fn pass_words_to(&mut self, taker: u8, pages: &Range<usize>) {
        for start in word_starts(pages) {
            let (index, number) = (self.index_of(start), word_number(start));
            let (range, mask) = (self.range_mut(index), Pages::of(pages, start).mask);
            let has_changed_hands = core::mem::replace(&mut range.takers[number], taker) != taker;
            let foreign = if has_changed_hands { u64::MAX } else { range.foreign[number] };
            range.foreign[number] = foreign & !mask;
            // Little of the first range is in use. It never counts as sparse, so each turn would measure it.
            if foreign & mask & range.words[number].idle() != 0 && index > 0 {
                self.call_surplus(&overlap(pages, &(start..start + WORD_BYTES)));
            }
        }
    }
}
