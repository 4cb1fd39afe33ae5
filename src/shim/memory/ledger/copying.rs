//! The pages of a block that `realloc` copies, in a process with threads.
//!
//! Reading an absent page maps the zero page, and the next write there interrupts every other
//! running thread. So while there is room, the source is made resident instead, as surplus.

use core::ops::Range;

use super::kernel::Kernel;
use super::{Ledger, touched_pages, whole_pages, word_number};

impl Ledger {
    /// Populates the pages that are not known to be resident.
    pub fn before_copy(&mut self, source: &Range<usize>, kernel: &mut impl Kernel) {
        let mut left = touched_pages(source, kernel.page_bytes());
        // The other pages may be the zero page or shared with a child, which populating would copy.
        while let Some(run) = self.next_run(&mut left, |word| !word.resident, |word| word.resident)
        {
            let run = whole_pages(&run, kernel.page_bytes());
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
    }
}
