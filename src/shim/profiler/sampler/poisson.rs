//! Which allocations are sampled, and how many each sample stands for.
//!
//! Think of sample points scattered at random over the stream of allocated bytes, `interval` bytes
//! apart on average. A block of `size` bytes takes up `size + 1` of the stream, so that empty blocks
//! are seen too. It holds a point with probability p = 1 - exp(-(size + 1) / interval), whatever
//! came before, and counting it as 1/p blocks makes every sum unbiased. With an interval of 64 KiB,
//! a sample of 64 B stands for 1,008.7 blocks and one of 1 MB for 1.0000002.
//!
//! All is in integers, since the program owns the floating-point flags and traps.

use crate::protocol::profile::Weight;

/// SplitMix64.
pub struct Random(u64);

impl Random {
    /// Each `stream` of a seed is independent of the others.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Self(seed).next() ^ Self(!stream).next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    /// The position of the next sample point, counting from one: -ln(uniform) intervals.
    pub fn gap(&mut self, interval: u64) -> u64 {
        const LN_2: u128 = 2_977_044_472;
        let halvings = (64 << 32) - log2(self.next() | 1);
        ((u128::from(halvings) * LN_2 * u128::from(interval)) >> 64) as u64 + 1
    }
}

/// With 32 bits of fraction, each of which comes from one squaring.
fn log2(value: u64) -> u64 {
    let mut mantissa = (value << value.leading_zeros()) >> 32;
    let mut result = u64::from(63 - value.leading_zeros());
    for _ in 0..32 {
        let square = mantissa * mantissa;
        let carry = square >> 63;
        mantissa = square >> (31 + carry);
        result = (result << 1) | carry;
    }
    result
}

/// What a sampled block stands for. An interval of zero samples every block.
#[inline]
pub fn weight(size: u64, interval: u64) -> Weight {
    let certain = size >> 5 >= interval;
    let count = if certain { Weight::ONE } else { inverse_probability(size + 1, interval) };
    Weight { count, bytes: count.saturating_mul(size) }
}

fn inverse_probability(span: u64, interval: u64) -> u64 {
    const ONE: u128 = 1 << 62;
    const HALVINGS: u32 = 10;
    // The series for 1 - exp(-x) converges at once for a small x, and p(2x) = p(x) (2 - p(x)).
    let x = u128::from(span) * (ONE >> HALVINGS) / u128::from(interval.max(1));
    let square = x * x / ONE;
    let small = x - square / 2 + u128::from((square * x / ONE) as u64 / 6);
    let probability = (0..HALVINGS).fold(small, |p, _| p * (2 * ONE - p) / ONE);
    ((ONE * u128::from(Weight::ONE) + probability / 2) / probability.max(1)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::profile::MAX_SAMPLE_BYTES;

    #[test]
    fn weights_match_the_formula() {
        for interval in [1, 100, 64 << 10, MAX_SAMPLE_BYTES] {
            for size in [0, 1, 31, 64, 3000, 65_536, 1_000_000, 1 << 34, 1 << 40] {
                let expected = -1.0 / (-((size + 1) as f64) / interval as f64).exp_m1();
                let found = weight(size, interval).count as f64 / Weight::ONE as f64;
                assert!((found / expected - 1.0).abs() < 2e-4, "{size} in {interval}: {found}");
            }
        }
        assert_eq!(weight(0, 0), Weight { count: Weight::ONE, bytes: 0 });
    }

    #[test]
    fn blocks_are_sampled_as_often_as_their_weight_assumes() {
        const TRIALS: u64 = 400_000;
        for (size, interval) in [(0, 1), (0, 8), (64, 1000), (1000, 1000), (3 << 20, 1 << 20)] {
            let mut random = Random::new(1, size);
            let hits = (0..TRIALS).filter(|_| random.gap(interval) <= size + 1).count() as u64;
            let estimate = hits * weight(size, interval).count / Weight::ONE;
            assert!(estimate.abs_diff(TRIALS) < TRIALS / 50, "{size} in {interval}: {estimate}");
        }
    }
}
