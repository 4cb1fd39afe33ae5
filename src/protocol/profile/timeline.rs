//! A heap's size over time, in a fixed space: when the slices run out, each pair becomes one.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const SLICES: usize = 256;
/// Slices start at 2^14 ns, which is 16 µs.
const FIRST_POWER: u64 = 14;

#[repr(C)]
pub struct Timeline {
    doublings: AtomicU64,
    slices: [Slice; SLICES],
}

/// Each is one more than a size, so zero means that nothing happened in the slice.
#[repr(C)]
struct Slice {
    highest: AtomicU64,
    last: AtomicU64,
}

impl Slice {
    fn get(&self) -> (u64, u64) {
        (self.highest.load(Relaxed), self.last.load(Relaxed))
    }

    fn set(&self, (highest, last): (u64, u64)) {
        self.highest.store(highest, Relaxed);
        self.last.store(last, Relaxed);
    }
}

impl Timeline {
    /// One thread at a time may call this.
    #[inline]
    pub fn record(&self, nanoseconds: u64, bytes: u64) {
        let slice = || self.slices.get((nanoseconds >> self.power()) as usize);
        let stretched = || {
            self.stretch_to(nanoseconds);
            slice()
        };
        if let Some(slice) = slice().or_else(stretched) {
            let stored = bytes.saturating_add(1);
            slice.set((slice.highest.load(Relaxed).max(stored), stored));
        }
    }

    /// Times and sizes to join with straight lines. They keep each slice's highest size.
    pub fn points(&self) -> impl Iterator<Item = (u64, u64)> {
        let width = 1 << self.power();
        let mut before = None;
        (0..).zip(&self.slices).flat_map(move |(index, slice)| {
            let (start, (highest, last)) = (index * width, slice.get());
            let Some((highest, last)) = highest.checked_sub(1).zip(last.checked_sub(1)) else {
                return [None; 3].into_iter().flatten();
            };
            let earlier = before.replace((index, last));
            let idle = earlier.filter(|&(earlier, _)| earlier + 1 < index);
            [
                idle.map(|(_, bytes)| (start, bytes)),
                (highest != last).then_some((start + width / 2, highest)),
                Some((start + width - 1, last)),
            ]
            .into_iter()
            .flatten()
        })
    }

    fn power(&self) -> u64 {
        FIRST_POWER + self.doublings.load(Relaxed).min(40)
    }

    #[cold]
    fn stretch_to(&self, nanoseconds: u64) {
        for _ in 0..=(nanoseconds >> self.power()).max(1).ilog2().saturating_sub(SLICES.ilog2()) {
            for ([first, second], merged) in self.slices.as_chunks().0.iter().zip(&self.slices) {
                let (first, second) = (first.get(), second.get());
                merged.set((first.0.max(second.0), if second.1 == 0 { first.1 } else { second.1 }));
            }
            self.slices.iter().skip(SLICES / 2).for_each(|slice| slice.set((0, 0)));
            self.doublings.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> Timeline {
        let slice = |_| Slice { highest: AtomicU64::new(0), last: AtomicU64::new(0) };
        Timeline { doublings: AtomicU64::new(0), slices: core::array::from_fn(slice) }
    }

    #[test]
    fn a_brief_spike_outlasts_a_long_run() {
        let timeline = empty();
        let hour = 3_600_000_000_000;
        for (time, bytes) in [(0, 10), (50_000, 900), (90_000, 20), (hour, 30)] {
            timeline.record(time, bytes);
        }
        let (times, sizes): (Vec<_>, Vec<_>) = timeline.points().unzip();
        assert_eq!(sizes, [900, 20, 20, 30]);
        assert!(times.is_sorted());
        assert!(times[1] < hour / 100 && times[2].abs_diff(hour) < hour / 100);
    }
}
