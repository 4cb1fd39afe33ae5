//! The classes into which the profiler sorts sizes and lifetimes.

pub const LIFETIME_CLASSES: usize = 20;

/// Each size up to 128 bytes has a class to itself. Above that, each doubling has eight.
pub const fn size_class(size: u64) -> u64 {
    if size <= 128 {
        return size;
    }
    let power = (size - 1).ilog2();
    128 + 8 * power as u64 + (((size - 1) >> (power - 3)) & 7)
}

/// Up to 256 ns, up to 1024 ns, and so on by fours. The last class takes all the rest.
pub const fn lifetime_class(nanoseconds: u64) -> usize {
    let class = (((nanoseconds.saturating_sub(1) | 255).ilog2() - 6) / 2) as usize;
    if class < LIFETIME_CLASSES { class } else { LIFETIME_CLASSES - 1 }
}

/// The shortest and the longest lifetime in a class.
pub const fn lifetime_bounds(class: usize) -> (u64, u64) {
    let low = if class == 0 { 0 } else { (64 << (2 * class)) + 1 };
    (low, if class + 1 < LIFETIME_CLASSES { 256 << (2 * class) } else { u64::MAX })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lifetimes_fall_within_their_bounds() {
        for class in 0..LIFETIME_CLASSES {
            let (low, high) = lifetime_bounds(class);
            assert_eq!((lifetime_class(low), lifetime_class(high)), (class, class));
            assert!(class == 0 || lifetime_class(low - 1) == class - 1);
        }
    }

    #[test]
    fn a_size_class_spans_at_most_an_eighth() {
        let mut smallest = 0;
        for size in 1..1 << 20 {
            assert!(size_class(size) >= size_class(size - 1));
            if size_class(size) != size_class(smallest) {
                smallest = size;
            }
            assert!(size - smallest <= smallest / 8, "{smallest} and {size}");
        }
    }
}
