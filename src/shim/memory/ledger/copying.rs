//! The pages of a block that `realloc` copies, in a process with threads.
//!
//! Reading an absent page maps the zero page, and the next write there interrupts every other
//! running thread. So while there is room, the source is made resident instead, as surplus.

use core::ops::Range;

use super::handout::LONG_BYTES;
use super::kernel::Kernel;
use super::{Ledger, touched_pages, whole_pages, word_number};

impl Ledger {
    /// Populates up to `room` bytes. Returns false if the block seems full, as a long one that is copied does.
    pub fn before_copy(
        &mut self,
        source: &Range<usize>,
        room: usize,
        kernel: &mut impl Kernel,
    ) -> bool {
        let may_be_sparse = source.len() < LONG_BYTES && !self.density.is_dense();
        let mut left = touched_pages(source, kernel.page_bytes());
        // The other pages may be the zero page or shared with a child, which populating would copy.
        while may_be_sparse
            && source.len() <= room
            && let Some(start) = self.first_page(left.clone(), |word| !word.resident)
        {
            left.start = self.first_page(start..left.end, |word| word.resident).unwrap_or(left.end);
            let run = whole_pages(&(start..left.start), kernel.page_bytes());
            if !run.is_empty() && !kernel.populate(run.clone()) {
                break;
            }
            self.change(&run, |range, start, mask| {
                let word = &mut range.words[word_number(start)];
                word.surplus |= mask;
                word.resident |= mask;
                // Its page may have lost its markers to a discard, and would pass for written.
                range.probes[word_number(start)] = 0;
            });
        }
        may_be_sparse
    }

    /// glibc would have written all of it too.
    pub fn after_copy(&mut self, target: &Range<usize>, kernel: &impl Kernel) {
        let pages = touched_pages(target, kernel.page_bytes());
        if self.count(&pages, |word| word.surplus | !word.resident) > 0 {
            self.change_words(&pages, |word, mask| {
                word.surplus &= !mask;
                word.resident |= mask;
            });
        }
    }
}
