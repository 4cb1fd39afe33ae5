//! How often the helper looks: about twice for each range that fills, and ever less often after that.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

// All in nanoseconds. The clock is the sum of the pauses.
const LEAST_PAUSE: usize = 500_000;
const MOST_PAUSE_WHILE_FILLING: usize = 16_000_000;
const MOST_IDLE: usize = 4_000_000_000;

pub struct Pace {
    pause: AtomicUsize,
    since_range: AtomicUsize,
    since_growth: AtomicUsize,
}

impl Pace {
    pub const fn new() -> Self {
        Self {
            pause: AtomicUsize::new(LEAST_PAUSE),
            since_range: AtomicUsize::new(0),
            since_growth: AtomicUsize::new(0),
        }
    }

    /// There is something new to watch, or the program has got ahead.
    pub fn hurry(&self) {
        self.since_range.store(0, Relaxed);
        self.note_range();
    }

    /// Another range is filling.
    pub fn note_range(&self) {
        let pause = self.since_range.swap(0, Relaxed) / 2;
        // Slowing down takes several ranges, in case this one came after a break.
        let most = (2 * self.pause.load(Relaxed)).min(MOST_PAUSE_WHILE_FILLING);
        self.pause.store(pause.min(most).max(LEAST_PAUSE), Relaxed);
        self.note_growth();
    }

    pub fn note_growth(&self) {
        self.since_growth.store(0, Relaxed);
    }

    pub fn present_pause(&self) -> usize {
        let slowed = (self.since_range.load(Relaxed) / 16).min(MOST_PAUSE_WHILE_FILLING);
        self.pause.load(Relaxed).max(slowed).max(self.since_growth.load(Relaxed) / 16)
    }

    /// Nothing once the helper should end.
    pub fn next_pause(&self) -> Option<usize> {
        let pause = (self.since_growth.load(Relaxed) < MOST_IDLE).then(|| self.present_pause())?;
        self.since_range.fetch_add(pause, Relaxed);
        self.since_growth.fetch_add(pause, Relaxed);
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_process_is_woken_a_few_times_for_four_seconds() {
        let pace = Pace::new();
        let pauses: Vec<_> = core::iter::from_fn(|| pace.next_pause()).take(1000).collect();
        assert!(pauses.len() < 128 && pauses[0] == LEAST_PAUSE, "{pauses:?}");
        assert!((MOST_IDLE..MOST_IDLE * 9 / 8).contains(&pauses.iter().sum()));
        pace.hurry();
        assert_eq!(pace.next_pause(), Some(LEAST_PAUSE));
    }

    #[test]
    fn steady_filling_is_looked_at_about_twice_a_range() {
        let (pace, mut clock, mut looks) = (Pace::new(), 0, 0);
        for range in 1..=100 {
            while clock < range * 10_000_000 {
                clock += pace.next_pause().unwrap();
                looks += 1;
            }
            pace.note_range();
        }
        assert!((150..300).contains(&looks), "{looks}");
    }
}
