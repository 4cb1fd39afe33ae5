//! How much all threads together may keep in pages of their own.

use super::MIB;

/// Above this, calls are tracked, so that an idle thread's pages can be taken from it.
const TRACK_ABOVE: usize = 16 * MIB;
const BUDGET: usize = 24 * MIB;

/// It takes much less to end tracking than to begin it, so that it does not flicker.
pub fn should_track(is_tracking: bool, held: usize) -> bool {
    held > if is_tracking { TRACK_ABOVE / 3 } else { TRACK_ABOVE }
}

/// What to take from idle threads. It goes well under the budget, so that it is seldom needed.
pub fn excess(held: usize, dense_live: usize) -> usize {
    let budget = BUDGET + dense_live / 32;
    if held > budget { held - budget * 3 / 4 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tracking_begins_before_anything_must_be_taken_and_ends_much_later() {
        assert!(!should_track(false, 16 * MIB) && should_track(false, 17 * MIB));
        assert!(should_track(true, 8 * MIB) && !should_track(true, 5 * MIB));
        assert_eq!(excess(17 * MIB, 0), 0);
    }

    #[test]
    fn the_budget_grows_with_the_heap() {
        assert_eq!(excess(100 * MIB, 0), 82 * MIB);
        assert_eq!(excess(100 * MIB, 4096 * MIB), 0);
    }
}
