//! The HTML export's two plots, as SVG.

use crate::runner::base::output::clipped;
use crate::runner::base::plot::{self, Axis, circle, line, rectangle, text};
use crate::runner::base::units::duration;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::statistics::{self, Ratio};

pub const WIDTH: f64 = 860.0;
const ROW: f64 = 40.0;
/// The most dots for one candidate. They are spread evenly over its sorted runs.
const DOTS: usize = 400;
/// How many colours the style sheet has.
const COLOURS: usize = 8;

/// The CSS class that gives a candidate its colour, in every table and plot.
pub fn series(index: usize) -> String {
    format!("series-{}", index % COLOURS)
}

pub fn distributions(comparison: &Comparison) -> Option<String> {
    let all = comparison.indices().flat_map(|index| comparison.series(comparison.speed(), index));
    let axis = Axis::around(all, 210.0, WIDTH - 30.0)?;
    let bottom = ROW * comparison.candidates.len() as f64;
    let metric = comparison.metrics.first();
    let (name, direction) =
        metric.map_or(("Wall time", "lower"), |one| (&one.name, one.direction()));
    let title = format!("{name} ({direction} is better)");
    let tick = |value| {
        metric.map_or_else(
            || duration(value),
            |one| format!("{} {}", axis.number(value), one.unit().unwrap_or_default()),
        )
    };
    let mut marks = axis.draw_across([0.0, bottom], &title, tick);
    for index in comparison.indices() {
        let y = ROW * (index as f64 + 0.5);
        let label = text("", "start", [0.0, y + 4.0], &label(comparison, index));
        marks += &group(
            comparison,
            index,
            &(label + &strip(comparison.series(comparison.speed(), index), &axis, y)),
        );
    }
    Some(plot::svg("Each candidate's runs", [WIDTH, bottom + 46.0], &marks))
}

fn strip(mut scores: Vec<f64>, axis: &Axis, y: f64) -> String {
    let Some(median) = statistics::median(&scores) else { return String::new() };
    scores.sort_by(f64::total_cmp);
    let last = scores.len() - 1;
    let [left, right] =
        [scores.len() / 4, last - scores.len() / 4].map(|rank| axis.at(scores[rank]));
    let top = y - 14.0;
    let mut marks = rectangle("box", [left, top], [right, y + 14.0]);
    let dots = scores.len().min(DOTS);
    for dot in 0..dots {
        // Steps of the golden ratio keep neighbours apart.
        let offset = (dot as f64 * 0.618).fract() * 20.0 - 10.0;
        marks += &circle("run", [axis.at(scores[dot * last / (dots - 1).max(1)]), y + offset], 2.6);
    }
    marks + &line("bar", [axis.at(median), top], [axis.at(median), y + 14.0])
}

struct Point {
    index: usize,
    mebibytes: f64,
    speedup: Ratio,
}

/// Only for candidates with a verdict.
pub fn speed_against_memory(comparison: &Comparison) -> Option<String> {
    let point = |index| {
        comparison.verdict(index)?;
        let mebibytes = comparison.candidates[index].peak_memory()? as f64 / f64::from(1 << 20);
        Some(Point { index, mebibytes, speedup: comparison.speedups[index]? })
    };
    let mut points: Vec<_> = comparison.indices().filter_map(point).collect();
    points.sort_by(|a, b| b.speedup.estimate.total_cmp(&a.speedup.estimate));
    let bottom = (20.0 * points.len() as f64).max(340.0);
    let across = Axis::around(points.iter().map(|point| point.mebibytes), 70.0, WIDTH - 230.0)?;
    let up = Axis::around(points.iter().flat_map(Point::reach), bottom, 10.0)?;

    let size = |mebibytes| across.number(mebibytes) + " MiB";
    let mut marks = across.draw_across([up.end, up.start], "Peak memory", size)
        + &up.draw_up([across.start, across.end], "Speed-up", |tick| up.number(tick) + "x")
        + &line("one", [across.start, up.at(1.0)], [across.end, up.at(1.0)]);
    // Labels stand in a column at the side, so that close points cannot hide them.
    let heights: Vec<_> = points.iter().map(|point| up.at(point.speedup.estimate)).collect();
    for (point, label_y) in points.iter().zip(plot::stack_labels(&heights, bottom)) {
        let (x, y) = (across.at(point.mebibytes), up.at(point.speedup.estimate));

        let [low, high] = point.reach().map(|bound| [x, up.at(bound)]);
        let shapes = [
            line("leader", [x, y], [across.end + 16.0, label_y]),
            line("bar", low, high),
            circle("point", [x, y], 6.0),
            text("", "start", [across.end + 20.0, label_y + 4.0], &label(comparison, point.index)),
        ];
        marks += &group(comparison, point.index, &shapes.concat());
    }
    Some(plot::svg("Speed-up against peak memory", [WIDTH, bottom + 46.0], &marks))
}

impl Point {
    /// Its interval, cut where a very wide one would squash the plot.
    fn reach(&self) -> [f64; 2] {
        let Ratio { estimate, low, high } = self.speedup;
        [low.unwrap_or(estimate), high.unwrap_or(estimate).min(estimate * 4.0)]
    }
}

pub fn label(comparison: &Comparison, index: usize) -> String {
    clipped(&format!("{} {}", index + 1, comparison.candidates[index].name), 28)
}

pub fn group(comparison: &Comparison, index: usize, marks: &str) -> String {
    plot::group(&series(index), &comparison.candidates[index].name, marks)
}
