//! When free slices go back to the kernel.
//!
//! Keeping them spares page faults for a program that soon wants them again. So there is a reserve,
//! which grows to fit a program that keeps coming back for a little. A fall that is too deep for
//! any reserve gives back everything.
//!
//! A server's forked workers each have a reserve, and hold it while they are idle. So theirs grows
//! only for a loop that is tight enough for the faults to matter.

use super::{MIB, SHARED_SLACK, STEP_BYTES};

const LEAST_RESERVE: usize = 4 * MIB;
const MOST_RESERVE: usize = 40 * MIB;
/// A fall that goes this far past the reserve is deep.
const DEEP_FALL: usize = 16 * MIB;
/// A turn of a tight loop takes at most this many milliseconds, and more for what it faults in.
const TIGHT_TURN: usize = 32;
const TIGHT_TURN_PER_MIB: usize = 2;

/// Free bytes that are still resident.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idle {
    /// In ranges that hold nothing else, which are cheap to give back and to fault in again.
    pub whole: usize,
    /// Beside pages that are in use. Giving these back splits huge pages.
    pub partial: usize,
}

impl Idle {
    pub fn total(self) -> usize {
        self.whole + self.partial
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// Live bytes that would be resident under any allocator.
    pub dense_live: usize,
    /// What threads and unproven huge pages have of the shared slack.
    pub slack_in_use: usize,
    /// What the program has asked to keep.
    pub asked: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct PurgePolicy {
    reserve: usize,
    /// Given back since the heap last grew.
    purged: usize,
    /// In a forked child, when it last came back for memory that had been given back.
    latest_comeback: Option<usize>,
}

impl PurgePolicy {
    pub const NEW: Self = Self { reserve: LEAST_RESERVE, purged: 0, latest_comeback: None };
    pub const FORKED: Self = Self { latest_comeback: Some(0), ..Self::NEW };

    pub fn is_in_deep_fall(&self) -> bool {
        self.purged >= DEEP_FALL
    }

    /// The most that may stay idle.
    pub fn limit(&self, idle: Idle, context: Context) -> usize {
        let reserve = match self.is_in_deep_fall() {
            true => 0,
            false => self.reserve.min(SHARED_SLACK.saturating_sub(context.slack_in_use)),
        };
        reserve.max(context.asked).saturating_add(idle.partial.min(MIB + context.dense_live / 8))
    }

    /// What to give back now. It counts as given back.
    pub fn take_excess(&mut self, idle: Idle, context: Context) -> Idle {
        let excess = |policy: &Self| idle.total().saturating_sub(policy.limit(idle, context));
        let earlier = self.purged;
        self.purged += excess(self);
        // Asked again, in case that has made the fall deep.
        let excess = excess(self);
        self.purged = earlier + excess;
        Idle { whole: excess.min(idle.whole), partial: excess.saturating_sub(idle.whole) }
    }

    /// `clock` gives the milliseconds since a time long past.
    pub fn note_growth(&mut self, bytes: usize, clock: impl FnOnce() -> usize) {
        if bytes >= STEP_BYTES / 2
            && let purged @ 1..=MOST_RESERVE = core::mem::take(&mut self.purged)
            && self.note_comeback(purged, clock)
        {
            self.reserve = (self.reserve + purged).min(MOST_RESERVE);
        }
    }

    /// Returns whether the reserve should grow for it.
    fn note_comeback(&mut self, purged: usize, clock: impl FnOnce() -> usize) -> bool {
        let Some(earlier) = self.latest_comeback else { return true };
        let now = clock();
        self.latest_comeback = Some(now);
        now.wrapping_sub(earlier) <= TIGHT_TURN + TIGHT_TURN_PER_MIB * purged / MIB
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Allocates and frees `bytes`, and returns how many of them had to be faulted in.
    fn burst(policy: &mut PurgePolicy, idle: &mut Idle, bytes: usize, time: usize) -> usize {
        let faulted = bytes.saturating_sub(idle.whole);
        policy.note_growth(faulted, || time);
        idle.whole += faulted;
        let purged = policy.take_excess(*idle, Context::default()).whole;
        idle.whole -= purged;
        faulted
    }

    #[test]
    fn a_small_burst_that_repeats_is_soon_kept() {
        assert_eq!(faulted_by_bursts(PurgePolicy::NEW, 60_000), [24, 24, 0, 0]);
    }

    #[test]
    fn a_forked_child_keeps_it_only_in_a_tight_loop() {
        assert_eq!(faulted_by_bursts(PurgePolicy::FORKED, 80), [24, 24, 24, 0]);
        assert_eq!(faulted_by_bursts(PurgePolicy::FORKED, 81), [24; 4]);
    }

    fn faulted_by_bursts(mut policy: PurgePolicy, interval: usize) -> [usize; 4] {
        let mut idle = Idle::default();
        [1, 2, 3, 4]
            .map(|turn| burst(&mut policy, &mut idle, 24 * MIB, 9999 + turn * interval) / MIB)
    }

    #[test]
    fn a_large_burst_leaves_nothing_however_often_it_comes() {
        let (mut policy, mut idle) = (PurgePolicy::NEW, Idle::default());
        for bytes in [24 * MIB, 24 * MIB, 300 * MIB, 300 * MIB, 300 * MIB] {
            burst(&mut policy, &mut idle, bytes, 0);
        }
        assert_eq!(idle.total(), 0);
    }

    #[test]
    fn what_the_program_asked_to_keep_stays() {
        let idle = Idle { whole: 300 * MIB, partial: 0 };
        let excess =
            |asked| { PurgePolicy::NEW }.take_excess(idle, Context { asked, ..Context::default() });
        assert_eq!([excess(100 * MIB).whole, excess(usize::MAX).whole], [200 * MIB, 0]);
    }

    proptest! {
        #![proptest_config(crate::shim::memory::policy::seeded())]

        #[test]
        fn no_history_keeps_more_than_the_slack(
            steps in prop::collection::vec((0..40 * MIB, 0..40 * MIB, 0..8 * MIB, 0..80 * MIB), 1..100),
            dense_live in 0..1024 * MIB,
        ) {
            let (mut policy, mut idle) = (PurgePolicy::NEW, Idle::default());
            for (whole, partial, grown, slack_in_use) in steps {
                policy.note_growth(grown, || 0);
                idle = Idle { whole: idle.whole + whole, partial: idle.partial + partial };
                let excess = policy.take_excess(idle, Context { dense_live, slack_in_use, asked: 0 });
                idle = Idle { whole: idle.whole - excess.whole, partial: idle.partial - excess.partial };
                let reserve = MOST_RESERVE.min(SHARED_SLACK.saturating_sub(slack_in_use));
                prop_assert!(idle.total() <= reserve + MIB + dense_live / 8);
            }
        }
    }
}
