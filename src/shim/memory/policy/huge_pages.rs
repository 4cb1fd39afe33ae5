//! How much fresh memory gets huge pages.

use super::{MIB, SHARED_SLACK, SMALL_HEAP_SLACK};

const MOST_UNPROVEN: usize = 40 * MIB;
const MOST_SPECULATIVE: usize = 8 * MIB;
/// A smaller heap would mostly waste its one huge page.
const LEAST_FILLED: usize = MIB;

/// Bytes that were sampled, and how many of them had been touched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Density {
    pub touched: usize,
    pub sampled: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Unknown,
    Sparse,
    Dense,
}

impl Density {
    pub fn add(&mut self, bytes: usize, is_touched: bool) {
        self.sampled += bytes;
        self.touched += if is_touched { bytes } else { 0 };
    }

    /// Dense means that huge pages add at most a third.
    pub fn verdict(self) -> Verdict {
        match self.sampled {
            sampled if sampled < MIB / 4 => Verdict::Unknown,
            sampled if 4 * self.touched >= 3 * sampled => Verdict::Dense,
            _ => Verdict::Sparse,
        }
    }
}

/// What the accounts say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub proven: usize,
    pub unproven: usize,
    pub thread_held: usize,
    pub in_pages: usize,
    /// Free and resident.
    pub idle: usize,
    /// What the system allocator's heap had grown to when mimalloc started.
    pub before_start: usize,
}

impl Budget {
    /// What may be advised now. If it all turns out sparse, the promise still holds.
    pub fn allowance(self) -> usize {
        let fixed = MOST_UNPROVEN.min(SHARED_SLACK.saturating_sub(self.thread_held).max(4 * MIB));
        // No more at once, since the proven memory may be freed while this stays.
        fixed.saturating_sub(self.at_risk())
    }

    /// The part of that which `runtime-heaps` may spend without evidence. Dense memory earns none.
    pub fn speculation(self) -> usize {
        MOST_SPECULATIVE.saturating_sub(self.unproven).min(self.allowance())
    }

    /// The allowance for a block that follows a dense one that was freed. It may have all the slack,
    /// since a loop over such blocks pays for each small page again at every turn.
    pub fn allowance_in_loop(self) -> usize {
        self.room_to_keep().max(self.allowance())
    }

    /// What may stay of such a block once it is freed.
    pub fn room_to_keep(self) -> usize {
        let slack = if self.in_pages < 8 * MIB { SMALL_HEAP_SLACK } else { SHARED_SLACK };
        let taken = self.unproven + self.idle + self.thread_held.saturating_sub(2 * MIB);
        slack.saturating_sub(taken)
    }

    /// What unproven huge pages leave for the pages that threads own.
    pub fn room_for_threads(self) -> usize {
        SMALL_HEAP_SLACK.saturating_sub(self.at_risk()).max(4 * MIB)
    }

    /// Whether the heap was growing, and not just being reused, before mimalloc started.
    pub fn has_grown_before_start(self) -> bool {
        self.before_start >= LEAST_FILLED / 2
    }

    /// Unproven bytes that the proven ones do not make up for.
    pub fn at_risk(self) -> usize {
        self.unproven.saturating_sub(self.proven / 8)
    }

    /// Whether the heap is more than the barely begun pages that each thread has for each size.
    pub fn is_filling(self) -> bool {
        let earlier = if self.has_grown_before_start() { LEAST_FILLED } else { 0 };
        earlier + self.in_pages.saturating_sub(self.thread_held)
            >= LEAST_FILLED.max(self.thread_held / 4)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn three_quarters_is_dense_and_a_little_is_no_evidence() {
        let verdict = |touched, sampled| Density { touched, sampled }.verdict();
        assert_eq!(verdict(3 * MIB, 4 * MIB), Verdict::Dense);
        assert_eq!(verdict(3 * MIB - 1, 4 * MIB), Verdict::Sparse);
        assert_eq!(verdict(4096, 4096), Verdict::Unknown);
    }

    #[test]
    fn small_heaps_and_idle_threads_are_not_filling() {
        let is_filling = |in_pages, thread_held| {
            Budget { in_pages, thread_held, ..Budget::default() }.is_filling()
        };
        assert!(!is_filling(MIB, MIB / 8) && !is_filling(20 * MIB, 19 * MIB));
        assert!(is_filling(2 * MIB, MIB));
    }

    #[test]
    fn a_loop_over_large_blocks_gets_the_slack_that_nothing_else_has() {
        let alone = Budget::default();
        assert_eq!(alone.allowance_in_loop(), 60 * MIB);
        assert_eq!(Budget { proven: 4096 * MIB, ..alone }.allowance_in_loop(), 60 * MIB);
        let busy = Budget { in_pages: 99 * MIB, thread_held: 8 * MIB, idle: 4 * MIB, ..alone };
        assert_eq!(busy.allowance_in_loop(), 46 * MIB);
        assert_eq!(Budget { unproven: 60 * MIB, ..alone }.room_for_threads(), 4 * MIB);
    }

    #[test]
    fn a_large_dense_heap_earns_no_speculation() {
        let budget = Budget { proven: 4096 * MIB, unproven: 6 * MIB, ..Budget::default() };
        assert_eq!(budget.speculation(), 2 * MIB);
    }

    proptest! {
        #![proptest_config(crate::shim::memory::policy::seeded())]

        #[test]
        fn no_history_wastes_more_than_an_eighth_and_the_fixed_part(
            blocks in prop::collection::vec((1..64 * MIB, 0..=100usize), 1..200),
        ) {
            let mut budget = Budget::default();
            for (bytes, percent_touched) in blocks {
                let advised = bytes.min(budget.allowance());
                let touched = advised * percent_touched / 100;
                budget.proven += touched;
                budget.unproven += advised - touched;
                prop_assert!(budget.at_risk() <= MOST_UNPROVEN);
            }
        }
    }
}
