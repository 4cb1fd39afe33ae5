//! Estimates that carry their own error.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A number of blocks and their requested bytes. The variances are zero when nothing was sampled
/// away, and they add, since samples are independent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 4]", into = "[Short; 4]")]
pub struct Amount {
    pub count: f64,
    pub bytes: f64,
    pub count_variance: f64,
    pub bytes_variance: f64,
}

impl Amount {
    pub fn exact(count: u64, bytes: u64) -> Self {
        Self { count: count as f64, bytes: bytes as f64, ..Self::default() }
    }

    /// Estimates, with the variance that they have if the blocks are all of one size.
    ///
    /// A block is sampled with probability p = 1 - exp(-size / sample_bytes) and then counts as
    /// 1/p, which has variance (1 - p)/p. For 4 million blocks of 64 B sampled every 64 KiB, that
    /// is a standard error of 1.6%.
    pub fn estimated(count: f64, bytes: f64, sample_bytes: u64) -> Self {
        if count <= 0.0 {
            return Self::default();
        }
        let size = (bytes / count).max(1.0);
        let count_variance = count / (size / sample_bytes as f64).exp_m1();
        Self { count, bytes, count_variance, bytes_variance: count_variance * size * size }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.count_variance += other.count_variance;
        self.bytes_variance += other.bytes_variance;
    }
}

impl From<[f64; 4]> for Amount {
    fn from([count, bytes, count_error, bytes_error]: [f64; 4]) -> Self {
        let (count_variance, bytes_variance) = (count_error.powi(2), bytes_error.powi(2));
        Self { count, bytes, count_variance, bytes_variance }
    }
}

impl From<Amount> for [Short; 4] {
    fn from(amount: Amount) -> Self {
        let Amount { count, bytes, count_variance, bytes_variance } = amount;
        [count, bytes.round(), count_variance.sqrt(), bytes_variance.sqrt().round()].map(Short)
    }
}

/// One bar of a histogram: the estimated number of blocks with a value in `low..=high`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u64, f64)", into = "(u64, u64, Short)")]
pub struct Bucket {
    pub low: u64,
    /// `u64::MAX` for a bucket without an upper end.
    pub high: u64,
    pub count: f64,
}

impl From<(u64, u64, f64)> for Bucket {
    fn from((low, high, count): (u64, u64, f64)) -> Self {
        Self { low, high, count }
    }
}

impl From<Bucket> for (u64, u64, Short) {
    fn from(Bucket { low, high, count }: Bucket) -> Self {
        (low, high, Short(count))
    }
}

/// Is written with at most two decimals, with none if it is whole, and never below zero.
pub struct Short(pub f64);

impl Serialize for Short {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let fractional = (0.0..1e6).contains(&self.0) && self.0.fract() != 0.0;
        if fractional {
            out.serialize_f64((self.0 * 100.0).round() / 100.0)
        } else {
            out.serialize_u64(self.0.round() as u64)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_follows_the_number_of_samples() {
        let small = Amount::estimated(4e6, 256e6, 64 << 10);
        assert!((small.bytes_variance.sqrt() / small.bytes - 0.016).abs() < 0.0001);
        let always_sampled = Amount::estimated(3.0, 3e9, 64 << 10);
        assert_eq!(always_sampled, Amount::exact(3, 3_000_000_000));
    }
}
