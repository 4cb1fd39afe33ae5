//! Adding up the histograms of sites.

use super::Bucket;

/// About a millisecond.
pub const SHORT_LIFE_NS: u64 = 1 << 20;

/// Joins the buckets that overlap, so that each value is in only one, and puts them in order.
pub fn merge(buckets: impl IntoIterator<Item = Bucket>) -> Vec<Bucket> {
    let mut merged: Vec<_> = buckets.into_iter().collect();
    merged.sort_by_key(|bucket| bucket.low);
    merged.dedup_by(|next, kept| {
        let overlaps = next.low <= kept.high;
        if overlaps {
            (kept.high, kept.count) = (kept.high.max(next.high), kept.count + next.count);
        }
        overlaps
    });
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_overlapping_buckets_are_joined() {
        let buckets = [(40, 40, 1.0), (20, 32, 2.0), (17, 24, 3.0), (24, 24, 4.0), (33, 33, 5.0)];
        let merged = [(17, 32, 9.0), (33, 33, 5.0), (40, 40, 1.0)];
        assert_eq!(merge(buckets.map(Bucket::from)), merged.map(Bucket::from));
    }
}
