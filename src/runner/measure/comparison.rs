//! From samples to verdicts.

use std::collections::BTreeMap;

use super::candidate::{Candidate, OutputMatch};
use super::figure::{Figure, Level};
use super::metric::Metric;
use super::statistics::{self, Ratio};

const MOST_PROGRAMS: usize = 5;
const LEAST_SHARE: f64 = 0.03;
/// In each run. Sampling cannot measure less.
const LEAST_SECONDS: f64 = 0.01;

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

    pub fn is_server(&self) -> bool {
        self.candidates[0].task.server.is_some()
    }

    /// The figure that decides the winner.
    pub fn speed(&self) -> Figure<'a> {
        self.metrics.first().map_or(Figure::WallTime, |metric| Figure::Metric(0, metric))
    }

    /// The metrics after the one that decides.
    pub fn further_metrics(&self) -> impl Iterator<Item = (Figure<'a>, &'a Metric)> {
        let metrics = self.metrics.iter().enumerate().skip(1);
        metrics.map(|(place, metric)| (Figure::Metric(place, metric), metric))
    }

    /// The level that decides the verdict on memory.
    pub fn memory_level(&self) -> Level {
        if self.is_server() { Level::Steady } else { Level::Peak }
    }

    /// A figure for each round. Empty if it was not measured.
    pub fn series(&self, figure: Figure, index: usize) -> Vec<f64> {
        self.candidates[index].samples.iter().filter_map(|sample| figure.of(sample)).collect()
    }

    pub fn median(&self, figure: Figure, index: usize) -> Option<f64> {
        statistics::median(&self.series(figure, index))
    }

    /// The 95% interval of one candidate's own figure.
    pub fn bounds(&self, figure: Figure, index: usize) -> Option<(f64, f64)> {
        let values = self.series(figure, index);
        let ratio = positive_ratio(&values, &vec![1.0; values.len()], 1)?;
        ratio.low.zip(ratio.high)
    }

    /// Above one if `index` is better than `other` in the figure that decides.
    pub fn speedup(&self, index: usize, other: usize) -> Option<Ratio> {
        self.gain_among(self.speed(), index, other, self.comparisons())
    }

    /// Above one if `index` is better than `other` in this figure.
    pub fn gain(&self, figure: Figure, index: usize, other: usize) -> Option<Ratio> {
        self.gain_among(figure, index, other, self.comparisons())
    }

    fn gain_among(
        &self,
        figure: Figure,
        index: usize,
        other: usize,
        comparisons: usize,
    ) -> Option<Ratio> {
        if !(self.candidates[index].is_running() && self.candidates[other].is_running()) {
            return None;
        }
        let (own, others) = (self.series(figure, index), self.series(figure, other));
        if index == other {
            own.first().map(|_| Ratio { estimate: 1.0, low: Some(1.0), high: Some(1.0) })
        } else if figure.higher_is_better() {
            positive_ratio(&own, &others, comparisons)
        } else {
            positive_ratio(&others, &own, comparisons)
        }
    }

    pub fn verdict(&self, index: usize) -> Option<Verdict> {
        self.judge(self.speed(), index, self.speedups[index])
    }

    /// `Faster` stands for better, whatever the figure.
    pub fn verdict_on(&self, figure: Figure, index: usize) -> Option<Verdict> {
        self.judge(figure, index, self.gain(figure, index, 0))
    }

    /// Whether a candidate and the reference are known to have done the work that they claim.
    fn is_comparable(&self, index: usize) -> bool {
        let is_sound = |one: &Candidate| one.proof.active && !one.leaves_work();
        is_sound(&self.candidates[index])
            && is_sound(&self.candidates[0])
            && !self.ends_differently(index)
    }

    /// A run that fails may have skipped any part of the work.
    pub fn ends_differently(&self, index: usize) -> bool {
        let [own, reference] = [index, 0].map(|one| &self.candidates[one]);
        own.is_running() && reference.is_running() && own.statuses() != reference.statuses()
    }

    /// Whether the verdict depends on `KB` being 1000 bytes or 1024.
    pub fn is_base_in_doubt(&self, figure: Figure, index: usize) -> bool {
        let verdict = |figure| self.verdict_by(figure, index, self.gain(figure, index, 0));
        figure.in_other_base().is_some_and(|other| verdict(other) != verdict(figure))
    }

    fn judge(&self, figure: Figure, index: usize, gain: Option<Ratio>) -> Option<Verdict> {
        self.verdict_by(figure, index, gain).filter(|_| !self.is_base_in_doubt(figure, index))
    }

    fn verdict_by(&self, figure: Figure, index: usize, gain: Option<Ratio>) -> Option<Verdict> {
        gain.filter(|_| self.is_comparable(index)).map(|gain| match index {
            0 => Verdict::Reference,
            _ if (gain.estimate - 1.0).abs() < figure.least_difference() => {
                Verdict::NoClearDifference
            }
            _ if gain.is_above_one() => Verdict::Faster,
            _ if gain.is_below_one() => Verdict::Slower,
            _ => Verdict::NoClearDifference,
        })
    }

    /// The verdict on a figure, in that figure's words, as exports give it.
    pub fn verdict_key(&self, figure: Figure, index: usize) -> Option<&'static str> {
        Some(match self.verdict_on(figure, index)? {
            Verdict::Reference => "reference",
            Verdict::Faster => figure.words()[0],
            Verdict::Slower => figure.words()[1],
            Verdict::NoClearDifference => "no-clear-difference",
        })
    }

    /// The gain over the reference, if there is a verdict on it.
    pub fn judged_gain(&self, figure: Figure, index: usize) -> Option<Ratio> {
        let is_judged =
            index > 0 && self.verdict(index).is_some() && !self.is_base_in_doubt(figure, index);
        self.gain(figure, index, 0).filter(|_| is_judged)
    }

    /// The speed-up to show to people, who would take one without a verdict for a verdict.
    pub fn judged_speedup(&self, index: usize) -> Option<Ratio> {
        self.verdict(index).filter(|_| index > 0).and(self.speedups[index])
    }

    /// The verdict, or why there is none.
    pub fn verdict_text(&self, index: usize) -> &'static str {
        let candidate = &self.candidates[index];
        let [better, worse] = self.speed().words();
        match self.verdict(index) {
            Some(Verdict::Reference) => "reference",
            Some(Verdict::Faster) => better,
            Some(Verdict::Slower) => worse,
            Some(Verdict::NoClearDifference) => "no clear difference",
            None if !candidate.is_running() => "failed",
            None if candidate.samples.is_empty() => "not timed",
            None if !candidate.proof.active => "no proof of use",
            None if candidate.leaves_work() => "left work running",
            None if self.ends_differently(index) => "ended differently",
            None => "no verdict",
        }
    }

    /// The best of those that beat the reference without changing the output.
    pub fn winner(&self) -> Option<usize> {
        self.best_in(self.speed())
    }

    pub fn best_in(&self, figure: Figure) -> Option<usize> {
        self.best_among(figure, |_| true)
    }

    pub fn best_among(&self, figure: Figure, is_eligible: impl Fn(usize) -> bool) -> Option<usize> {
        let estimate =
            |&index: &usize| self.gain(figure, index, 0).map_or(0.0, |gain| gain.estimate);
        self.contenders()
            .filter(|&index| {
                is_eligible(index) && self.verdict_on(figure, index) == Some(Verdict::Faster)
            })
            .max_by(|a, b| estimate(a).total_cmp(&estimate(b)))
    }

    /// Those that `winner` did not clearly beat. It was picked from the data, so every pair counts.
    pub fn close_to(&self, winner: usize) -> Vec<usize> {
        let pairs = self.candidates.len() * self.comparisons() / 2;
        let is_beaten = |other| {
            let mut readings = [self.speed()].into_iter().chain(self.speed().in_other_base());
            readings.all(|it| {
                self.gain_among(it, winner, other, pairs).is_some_and(Ratio::is_above_one)
            })
        };
        let faster =
            self.contenders().filter(|&other| self.verdict(other) == Some(Verdict::Faster));
        faster.filter(|&other| other != winner && !is_beaten(other)).collect()
    }

    /// The programs that took a fair share of some candidate's processor time, the busiest first.
    pub fn busiest_programs(&self) -> Vec<&'a str> {
        let mut shares = BTreeMap::<&str, f64>::new();
        for candidate in self.candidates {
            let mut seconds = BTreeMap::<&str, f64>::new();
            for (name, used) in candidate.samples.iter().flat_map(|sample| &sample.programs) {
                *seconds.entry(name).or_default() += used.cpu_seconds;
            }
            let total: f64 = candidate.series(|sample| sample.usage.seconds()).iter().sum();
            seconds.retain(|_, own| *own >= LEAST_SECONDS * candidate.samples.len() as f64);
            for (name, own) in seconds {
                let share = shares.entry(name).or_default();
                *share = share.max(own / total.max(own));
            }
        }
        let mut ranked: Vec<_> =
            shares.into_iter().filter(|&(_, share)| share >= LEAST_SHARE).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(MOST_PROGRAMS).map(|(name, _)| name).collect()
    }

    /// Those other than the reference that have a verdict and did not change the output.
    pub fn contenders(&self) -> impl Iterator<Item = usize> {
        self.indices().skip(1).filter(|&index| {
            self.verdict(index).is_some() && self.candidates[index].output != OutputMatch::Differs
        })
    }
}

/// None unless every value is above zero.
fn positive_ratio(top: &[f64], bottom: &[f64], comparisons: usize) -> Option<Ratio> {
    let is_positive = top.iter().chain(bottom).all(|&value| value > 0.0);
    is_positive.then(|| Ratio::paired(top, bottom, comparisons))?
}
