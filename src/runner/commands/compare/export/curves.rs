//! The HTML export's plot of a server's memory over time.

use super::plots::{WIDTH, group, label};
use crate::runner::base::plot::{self, Axis, curve, line, rectangle, text};
use crate::runner::base::units::duration;
use crate::runner::measure::candidate::Candidate;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::sample::{Point, ServerMemory};
use crate::runner::measure::statistics;

const MIB: f64 = (1 << 20) as f64;
/// The most thin lines for one candidate.
const RUNS: usize = 12;
/// The points of a median line in each of the start, the load and the idle period.
const STEPS: u32 = 60;

pub fn memory_over_time(comparison: &Comparison) -> Option<String> {
    let all = || comparison.candidates.iter().flat_map(runs);
    let phases = Phases::typical(all())?;
    let medians = comparison
        .indices()
        .map(|index| (index, phases.median_curve(&comparison.candidates[index])));
    let mut medians: Vec<_> = medians.filter(|(_, points)| !points.is_empty()).collect();
    let last = |points: &[[f64; 2]]| points[points.len() - 1];
    medians.sort_by(|a, b| last(&b.1)[1].total_cmp(&last(&a.1)[1]));

    let bottom = (20.0 * medians.len() as f64).max(340.0);
    let across = Axis { low: 0.0, high: phases.0[3], start: 84.0, end: WIDTH - 230.0 };
    let sizes = all().flat_map(|run| &run.points).map(|&(_, bytes)| bytes as f64 / MIB);
    let up = Axis::around(sizes, bottom, 22.0)?.starting_at_zero();
    let place = |[seconds, mebibytes]: [f64; 2]| [across.at(seconds), up.at(mebibytes)];
    let [_, load_start, load_end, _] = phases.0.map(|seconds| across.at(seconds));
    let mut shapes = rectangle("load", [load_start, 0.0], [load_end, bottom])
        + &text("axis", "middle", [(load_start + load_end) / 2.0, 14.0], "load")
        + &across.draw_across([up.end, up.start], "Time since the server started", |seconds| {
            if seconds > 0.0 { duration(seconds) } else { "0".into() }
        })
        + &up.draw_up([across.start, across.end], "PSS", |size| up.number(size) + " MiB");

    let heights: Vec<_> = medians.iter().map(|(_, points)| place(last(points))[1]).collect();
    for ((index, median), label_y) in medians.iter().zip(plot::stack_labels(&heights, bottom)) {
        let candidate = &comparison.candidates[*index];
        let thin = |run: &ServerMemory| {
            let aligned = |&(seconds, bytes): &Point| {
                place([Phases::of(run).translate(seconds, phases), bytes as f64 / MIB])
            };
            curve("trace", run.points.iter().map(aligned))
        };
        let mut own: String = runs(candidate).take(RUNS).map(thin).collect();
        own += &curve("median", median.iter().copied().map(place));
        own += &line("leader", place(last(median)), [across.end + 16.0, label_y]);
        own += &text(
            "series",
            "start",
            [across.end + 20.0, label_y + 4.0],
            &label(comparison, *index),
        );
        shapes += &group(comparison, *index, &own);
    }
    Some(plot::svg("The server's memory over time", [WIDTH, bottom + 46.0], &shapes))
}

fn runs(candidate: &Candidate) -> impl Iterator<Item = &ServerMemory> {
    candidate.samples.iter().filter_map(|sample| sample.server.as_ref())
}

/// When the server started, the load began and ended, and the last sample was taken. Each run is
/// stretched to the typical times, so that the phases of all runs line up.
#[derive(Clone, Copy)]
struct Phases([f64; 4]);

impl Phases {
    fn of(run: &ServerMemory) -> Self {
        let end = run.points.last().map_or(run.load_end, |point| point.0);
        Self([0.0, run.load_start, run.load_end, end])
    }

    fn typical<'a>(runs: impl Iterator<Item = &'a ServerMemory>) -> Option<Self> {
        let all: Vec<_> = runs.map(Self::of).collect();
        let median = |edge: usize| {
            statistics::median(&all.iter().map(|one| one.0[edge]).collect::<Vec<_>>())
        };
        Some(Self([0.0, median(1)?, median(2)?, median(3)?]))
    }

    /// The time that is as far through its phase of `other` as `seconds` is through ours.
    fn translate(self, seconds: f64, other: Self) -> f64 {
        let phase = (0..2).find(|&phase| seconds < self.0[phase + 1]).unwrap_or(2);
        let length = |phases: Self| phases.0[phase + 1] - phases.0[phase];
        other.0[phase] + (seconds - self.0[phase]) / length(self).max(1e-9) * length(other)
    }

    /// Seconds and MiB.
    fn median_curve(self, candidate: &Candidate) -> Vec<[f64; 2]> {
        let times = self.0.windows(2).flat_map(|edges| {
            (1..=STEPS)
                .map(|step| edges[0] + (edges[1] - edges[0]) * f64::from(step) / f64::from(STEPS))
        });
        let point = |seconds| {
            let size = |run: &ServerMemory| {
                interpolate(&run.points, self.translate(seconds, Self::of(run)))
            };
            Some([
                seconds,
                statistics::median(&runs(candidate).map(size).collect::<Vec<_>>())? / MIB,
            ])
        };
        times.filter_map(point).collect()
    }
}

/// `points` is never empty.
fn interpolate(points: &[Point], seconds: f64) -> f64 {
    let next = points.partition_point(|point| point.0 < seconds);
    let [before, after] = [next.saturating_sub(1), next.min(points.len() - 1)].map(|at| points[at]);
    let fraction = ((seconds - before.0) / (after.0 - before.0).max(1e-9)).clamp(0.0, 1.0);
    before.1 as f64 + fraction * (after.1 as f64 - before.1 as f64)
}
