//! The pages of a block that `realloc` copies, in a process with threads.
//!
//! Reading an absent page maps the zero page, and the next write there interrupts every other
//! running thread. So while there is room, the source is made resident instead, as surplus.

use core::ops::Range;

use super::budget::{Room, SLACK};
use super::handout::LONG_BYTES;
use super::{Ledger, touched_pages};

/// What stays for huge pages and the cache.
const SPARED_BYTES: usize = SLACK / 4;

impl Ledger {
    /// Returns the pages to populate, or none if the block seems full. A long one that is copied does.
    pub fn before_copy(
        &mut self,
        source: &Range<usize>,
        page: usize,
        room: Room,
    ) -> Option<Range<usize>> {
        (source.len() < LONG_BYTES && !self.density.is_dense()).then_some(())?;
        let pages = touched_pages(source, page);
        let left = room.left(self.totals.risk + self.totals.spare + SPARED_BYTES, false);
        if !(1..left).contains(&self.count(&pages, |word| !word.resident)) {
            return Some(0..0);
        }
        self.change_words(&pages, |word, mask| {
            word.surplus |= mask & !word.resident;
            word.resident |= mask;
        });
        Some(pages)
    }

    /// glibc would have written all of it too.
    pub fn after_copy(&mut self, target: &Range<usize>, page: usize) {
        let pages = touched_pages(target, page);
        if self.count(&pages, |word| word.surplus | !word.resident) > 0 {
            self.change_words(&pages, |word, mask| {
                word.surplus &= !mask;
                word.resident |= mask;
            });
        }
    }
}
