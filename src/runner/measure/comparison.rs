//! From samples to verdicts.

use super::candidate::{Candidate, OutputMatch};
use super::metric::Metric;
use super::statistics::Ratio;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Reference,
    Faster,
    Slower,
    NoClearDifference,
}

/// Candidates that ran in the same rounds. The first is the reference.
pub struct Comparison<'a> {
    pub candidates: &'a [Candidate],
    /// The first, if there is one, decides instead of wall time.
    pub metrics: &'a [Metric],
    /// Of each candidate over the reference.
    pub speedups: Vec<Option<Ratio>>,
}

impl<'a> Comparison<'a> {
    pub fn new(candidates: &'a [Candidate], metrics: &'a [Metric]) -> Self {
        let mut comparison = Self { candidates, metrics, speedups: Vec::new() };
        comparison.speedups =
            comparison.indices().map(|index| comparison.speedup(index, 0)).collect();
        comparison
    }

    pub fn indices(&self) -> std::ops::Range<usize> {
        0..self.candidates.len()
    }

    pub fn rounds(&self) -> usize {
        self.candidates.iter().map(|candidate| candidate.samples.len()).max().unwrap_or(0)
    }

    /// How many intervals share the error rate.
    pub fn comparisons(&self) -> usize {
        self.candidates.len().saturating_sub(1)
    }

    /// The figure that decides, for each round.
    pub fn scores(&self, index: usize) -> Vec<f64> {
        self.candidates[index]
            .series(|sample| sample.metrics.first().copied().unwrap_or(sample.seconds))
    }

    /// Above one if `index` is better than `other`.
    pub fn speedup(&self, index: usize, other: usize) -> Option<Ratio> {
        self.speedup_among(index, other, self.comparisons())
    }

    fn speedup_among(&self, index: usize, other: usize, comparisons: usize) -> Option<Ratio> {
        if !(self.candidates[index].is_running() && self.candidates[other].is_running()) {
            return None;
        }
        let (own, others) = (self.scores(index), self.scores(other));
        if index == other {
            return own.first().map(|_| Ratio { estimate: 1.0, low: Some(1.0), high: Some(1.0) });
        }
        match self.metrics.first() {
            Some(metric) if metric.higher_is_better => Ratio::paired(&own, &others, comparisons),
            _ => Ratio::paired(&others, &own, comparisons),
        }
    }

    pub fn verdict(&self, index: usize) -> Option<Verdict> {
        let proven = self.candidates[index].proof.active && self.candidates[0].proof.active;
        self.speedups[index].filter(|_| proven).map(|speedup| match index {
            0 => Verdict::Reference,
            _ if speedup.is_above_one() => Verdict::Faster,
            _ if speedup.is_below_one() => Verdict::Slower,
            _ => Verdict::NoClearDifference,
        })
    }

    /// The speed-up to show to people, who would take one without a verdict for a verdict.
    pub fn judged_speedup(&self, index: usize) -> Option<Ratio> {
        self.verdict(index).filter(|_| index > 0).and(self.speedups[index])
    }

    /// The verdict, or why there is none.
    pub fn verdict_text(&self, index: usize) -> &'static str {
        let candidate = &self.candidates[index];
        let [better, worse] =
            if self.metrics.is_empty() { ["faster", "slower"] } else { ["better", "worse"] };
        match self.verdict(index) {
            Some(Verdict::Reference) => "reference",
            Some(Verdict::Faster) => better,
            Some(Verdict::Slower) => worse,
            Some(Verdict::NoClearDifference) => "no clear difference",
            None if !candidate.is_running() => "failed",
            None if candidate.samples.is_empty() => "not timed",
            None if !candidate.proof.active => "no proof of use",
            None => "no verdict",
        }
    }

    /// The best of those that beat the reference without changing the output.
    pub fn winner(&self) -> Option<usize> {
        let estimate = |&index: &usize| self.speedups[index].map_or(0.0, |ratio| ratio.estimate);
        self.contenders()
            .filter(|&index| self.verdict(index) == Some(Verdict::Faster))
            .max_by(|a, b| estimate(a).total_cmp(&estimate(b)))
    }

    /// Those that `winner` did not clearly beat. It was picked from the data, so every pair counts.
    pub fn close_to(&self, winner: usize) -> Vec<usize> {
        let pairs = self.candidates.len() * self.comparisons() / 2;
        let is_beaten =
            |other| self.speedup_among(winner, other, pairs).is_some_and(Ratio::is_above_one);
        let faster =
            self.contenders().filter(|&other| self.verdict(other) == Some(Verdict::Faster));
        faster.filter(|&other| other != winner && !is_beaten(other)).collect()
    }

    /// Those other than the reference that have a verdict and did not change the output.
    pub fn contenders(&self) -> impl Iterator<Item = usize> {
        self.indices().skip(1).filter(|&index| {
            self.verdict(index).is_some() && self.candidates[index].output != OutputMatch::Differs
        })
    }
}
