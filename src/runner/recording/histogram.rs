//! Adding up the histograms of sites.

use std::collections::BTreeMap;

use super::Bucket;

/// About a millisecond.
pub const SHORT_LIFE_NS: u64 = 1 << 20;

/// Adds up the buckets that have the same ends, in order.
pub fn merge(buckets: impl IntoIterator<Item = Bucket>) -> Vec<Bucket> {
    let mut counts = BTreeMap::new();
    for Bucket { low, high, count } in buckets {
        *counts.entry((low, high)).or_default() += count;
    }
    counts.into_iter().map(|((low, high), count)| Bucket { low, high, count }).collect()
}
