//! How much all threads together may keep in pages of their own.

use super::MIB;

/// Above this, calls are tracked, so that an idle thread's pages can be taken from it.
const TRACK_ABOVE: usize = 16 * MIB;
/// A few threads are likely to be busy, and tracking would slow each of their calls.
const FEW_THREADS: usize = 16;
const LEAST_BUDGET: usize = 20 * MIB;
const MOST_BUDGET: usize = 44 * MIB;
/// This far over the budget, busy threads lose their pages too. They might all be about to sleep.
const URGENT_ABOVE: usize = 12 * MIB;

/// It takes much less to end tracking than to begin it, so that it does not flicker.
/// `room` is what the other kinds of slack leave.
pub fn should_track(is_tracking: bool, threads: usize, held: usize, room: usize) -> bool {
    let limit = if threads <= FEW_THREADS { 2 * TRACK_ABOVE } else { TRACK_ABOVE };
    held > limit.min(room) / if is_tracking { 3 } else { 1 }
}

#[derive(Clone, Copy, Debug)]
pub struct Excess {
    pub bytes: usize,
    /// The part that cannot wait for threads to become idle.
    pub urgent: usize,
    /// No thread loses its equal part of this, so that a few threads keep their small pages.
    pub shared: usize,
}

/// It grows while the threads that lose their pages keep coming back for more.
pub struct ThreadBudget(usize);

impl ThreadBudget {
    pub const NEW: Self = Self(LEAST_BUDGET);

    pub fn note(&mut self, taken_from: usize, comebacks: usize) {
        self.0 = (self.0 + 2 * comebacks * MIB)
            .saturating_sub(taken_from * MIB)
            .clamp(LEAST_BUDGET, MOST_BUDGET);
    }

    /// What to take. It goes well under the budget, so that it is seldom needed.
    pub fn excess(&self, held: usize, dense_live: usize, room: usize) -> Excess {
        let margin = URGENT_ABOVE.min(room / 4);
        let budget = self.0.min(room - margin) + dense_live / 32;
        let bytes = if held > budget { held - budget * 7 / 8 } else { 0 };
        Excess { bytes, urgent: held.saturating_sub(budget + margin), shared: budget * 5 / 8 }
    }
}

const _: () = assert!(MOST_BUDGET + URGENT_ABOVE <= super::SHARED_SLACK);

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: usize = 60 * MIB;

    #[test]
    fn threads_make_do_with_what_is_left() {
        assert!(should_track(false, 99, 9 * MIB, 8 * MIB));
        assert_eq!(ThreadBudget::NEW.excess(9 * MIB, 0, 8 * MIB).urgent, MIB);
    }

    #[test]
    fn tracking_begins_before_anything_must_be_taken_and_ends_much_later() {
        assert!(
            !should_track(false, 99, 16 * MIB, ROOM) && should_track(false, 99, 17 * MIB, ROOM)
        );
        assert!(should_track(true, 99, 8 * MIB, ROOM) && !should_track(true, 99, 5 * MIB, ROOM));
        assert_eq!(ThreadBudget::NEW.excess(17 * MIB, 0, ROOM).bytes, 0);
    }

    #[test]
    fn a_few_threads_are_tracked_later() {
        assert!(
            !should_track(false, 16, 32 * MIB, ROOM) && should_track(false, 16, 33 * MIB, ROOM)
        );
    }

    #[test]
    fn the_budget_grows_with_the_heap() {
        assert_eq!(ThreadBudget::NEW.excess(100 * MIB, 0, ROOM).urgent, 68 * MIB);
        assert_eq!(ThreadBudget::NEW.excess(100 * MIB, 4096 * MIB, ROOM).bytes, 0);
    }

    #[test]
    fn threads_that_come_back_earn_more_until_they_stop() {
        let mut budget = ThreadBudget::NEW;
        budget.note(1000, 1000);
        assert_eq!(
            (budget.excess(44 * MIB, 0, ROOM).bytes, budget.excess(57 * MIB, 0, ROOM).urgent),
            (0, MIB)
        );
        budget.note(24, 0);
        assert!(budget.excess(21 * MIB, 0, ROOM).bytes > 0);
    }
}
