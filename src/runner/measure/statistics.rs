//! Paired ratios and their intervals.
//!
//! Each round gives one ratio between two candidates, so drift between rounds cancels. If the two
//! are equally fast, shuffling makes the logarithm of that ratio symmetric about zero, however
//! skewed the timings are. That is all that Wilcoxon's signed-rank test assumes, so its interval,
//! around the Hodges-Lehmann estimate, keeps its error rate. A few disturbed runs barely move it.
//!
//! With n rounds that interval can reach a confidence of at most 1 - 2/2^n: 95% takes 6 rounds,
//! and 95% shared among six comparisons takes 8. With fewer, Student's t stands in.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The chance that any interval of a comparison misses the truth.
const ERROR_RATE: f64 = 0.05;
/// Above this many rounds, the distribution of the rank sum is taken to be normal.
const EXACT_ROUNDS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Ratio {
    pub estimate: f64,
    /// None after a single round.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Ratio {
    /// How many times `top` is `bottom`. The error rate is shared among `comparisons` (Bonferroni).
    pub fn paired(top: &[f64], bottom: &[f64], comparisons: usize) -> Option<Self> {
        let mut logs: Vec<_> = top.iter().zip(bottom).map(|(a, b)| (a / b).ln()).collect();
        logs.sort_by(f64::total_cmp);
        let tail = tail(comparisons);
        let (estimate, bounds) = match ranks_outside(logs.len(), tail) {
            Some(outside) => by_ranks(&logs, outside),
            None => (mean(&logs)?, by_student(&logs, tail)),
        };
        let [low, high] = bounds.map_or([None; 2], |bounds| bounds.map(|bound| Some(bound.exp())));
        Some(Self { estimate: estimate.exp(), low, high })
    }

    pub fn inverse(self) -> Self {
        let [low, high] = [self.high, self.low].map(|bound| bound.map(f64::recip));
        Self { estimate: self.estimate.recip(), low, high }
    }

    pub fn is_above_one(self) -> bool {
        self.low.is_some_and(|low| low > 1.0)
    }

    pub fn is_below_one(self) -> bool {
        self.high.is_some_and(|high| high < 1.0)
    }
}

/// The fewest rounds for an interval that assumes nothing about the noise.
pub fn rounds_for_ranks(comparisons: usize) -> usize {
    (1.0 / tail(comparisons)).log2().ceil() as usize
}

fn tail(comparisons: usize) -> f64 {
    ERROR_RATE / 2.0 / comparisons.max(1) as f64
}

/// How many of the pairwise averages lie beyond each end of the interval.
fn ranks_outside(rounds: usize, tail: f64) -> Option<usize> {
    let pairs = rounds * (rounds + 1) / 2;
    if rounds > EXACT_ROUNDS {
        let spread = (pairs as f64 * (2 * rounds + 1) as f64 / 12.0).sqrt();
        let bound = pairs as f64 / 2.0 + Normal::standard().inverse_cdf(tail) * spread - 0.5;
        return Some(bound as usize);
    }
    // ways[sum] counts the subsets of the ranks 1..=rounds with that sum.
    let mut ways = vec![0u64; pairs / 2 + 1];
    ways[0] = 1;
    for rank in 1..=rounds {
        (rank..ways.len()).rev().for_each(|sum| ways[sum] += ways[sum - rank]);
    }
    let allowed = tail * 2f64.powi(rounds as i32);
    let mut total = 0;
    ways.iter()
        .take_while(|&&count| {
            total += count;
            total as f64 <= allowed
        })
        .count()
        .checked_sub(1)
}

fn by_ranks(sorted: &[f64], outside: usize) -> (f64, Option<[f64; 2]>) {
    let last = sorted.len() * (sorted.len() + 1) / 2 - 1;
    let at = |index| pairwise_average(sorted, index);
    ((at(last / 2) + at(last.div_ceil(2))) / 2.0, Some([at(outside), at(last - outside)]))
}

/// The average of two values that comes at `index` among all such, found without listing them.
fn pairwise_average(sorted: &[f64], index: usize) -> f64 {
    let (mut low, mut high) = (sorted[0] - 1.0, sorted[sorted.len() - 1]);
    loop {
        let middle = (low + high) / 2.0;
        if !(low < middle && middle < high) || high - low < 1e-12 {
            return high;
        }
        let (mut count, mut largest, mut end) = (0, f64::MIN, sorted.len());
        for (first, value) in sorted.iter().enumerate() {
            while end > first && (value + sorted[end - 1]) / 2.0 > middle {
                end -= 1;
            }
            if end > first {
                count += end - first;
                largest = largest.max((value + sorted[end - 1]) / 2.0);
            }
        }
        if count > index { high = largest } else { low = middle }
    }
}

fn by_student(values: &[f64], tail: f64) -> Option<[f64; 2]> {
    let count = values.len() as f64;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - tail);
    let (centre, reach) = (mean(values)?, quantile * deviation(values)? / count.sqrt());
    // Two wild rounds can reach past what a float can hold.
    Some([centre - reach, centre + reach].map(|bound| bound.clamp(-700.0, 700.0)))
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some((sorted[last / 2] + sorted[last.div_ceil(2)]) / 2.0)
}

/// The standard deviation of a sample.
pub fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some((squares / (values.len() - 1) as f64).sqrt())
}

/// The smallest value and the largest.
pub fn range(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let bounds = values.into_iter().map(|value| (value, value));
    bounds.reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_are_those_of_the_signed_rank_table() {
        let at_five_percent = [5, 6, 10, 20, 30, 50].map(|rounds| ranks_outside(rounds, 0.025));
        assert_eq!(at_five_percent, [None, Some(0), Some(8), Some(52), Some(137), Some(434)]);
        assert_eq!([1, 6].map(rounds_for_ranks), [6, 8]);
    }

    #[test]
    fn the_search_finds_what_listing_every_average_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut values: Vec<_> = (0..15).map(|_| f64::from(random.i8(-9..9)) / 7.0).collect();
        values.sort_by(f64::total_cmp);
        let pairs = (0..15).flat_map(|first| (first..15).map(move |second| (first, second)));
        let mut listed: Vec<_> = pairs.map(|(a, b)| (values[a] + values[b]) / 2.0).collect();
        listed.sort_by(f64::total_cmp);
        for (index, average) in listed.into_iter().enumerate() {
            assert!((pairwise_average(&values, index) - average).abs() < 1e-11);
        }
    }

    #[test]
    fn few_rounds_get_students_interval_and_one_gets_none() {
        let ratio = Ratio::paired(&[1.0, 2.0, 3.0].map(f64::exp), &[1.0; 3], 1).unwrap();
        assert!((ratio.high.unwrap().ln() - (2.0 + 4.3027 / 3f64.sqrt())).abs() < 1e-3);
        let single = Ratio::paired(&[2.0], &[1.0], 1).unwrap();
        assert_eq!((single.estimate, single.is_above_one()), (2.0, false));
        assert_eq!(Ratio::paired(&[], &[], 1), None);
    }

    #[test]
    fn equal_figures_are_no_difference() {
        let ratio = Ratio::paired(&[7.0; 20], &[7.0; 20], 1).unwrap();
        assert_eq!(ratio, Ratio { estimate: 1.0, low: Some(1.0), high: Some(1.0) });
    }
}
