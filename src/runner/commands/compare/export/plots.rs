//! The page's two plots, as SVG.

use crate::runner::base::html::escape;
use crate::runner::base::output::clipped;
use crate::runner::base::units::{Bytes, duration};
use crate::runner::measure::comparison::{Comparison, Verdict};
use crate::runner::measure::statistics::{self, Ratio};
use crate::runner::measure::wording;

const WIDTH: f64 = 860.0;
const ROW: f64 = 40.0;
/// The most dots for one candidate. They are spread evenly over its sorted runs.
const DOTS: usize = 400;

/// The CSS class that colours a candidate.
pub fn tone(comparison: &Comparison, index: usize) -> &'static str {
    match comparison.verdict(index) {
        Some(Verdict::Faster) => "better",
        Some(Verdict::Slower) => "worse",
        Some(_) => "level",
        None => "unjudged",
    }
}

pub fn distributions(comparison: &Comparison) -> Option<String> {
    let all = comparison.indices().flat_map(|index| comparison.scores(index));
    let axis = Axis::around(all, 210.0, WIDTH - 30.0)?;
    let bottom = ROW * comparison.candidates.len() as f64;
    let metric = comparison.metrics.first();
    let mut marks = String::new();
    for tick in axis.ticks() {
        let label = if metric.is_some() { wording::figure(tick) } else { duration(tick) };
        marks += &line("grid", [axis.at(tick), 0.0], [axis.at(tick), bottom]);
        marks += &text("axis", "middle", [axis.at(tick), bottom + 16.0], &label);
    }
    let (name, direction) =
        metric.map_or(("Wall time", "lower"), |one| (&one.name, one.direction()));
    let title = format!("{name} ({direction} is better)");
    marks += &text("axis", "middle", [(axis.start + axis.end) / 2.0, bottom + 38.0], &title);
    for index in comparison.indices() {
        let y = ROW * (index as f64 + 0.5);
        let label = text("", "start", [0.0, y + 4.0], &label(comparison, index));
        marks += &group(comparison, index, &(label + &strip(comparison.scores(index), &axis, y)));
    }
    Some(svg("Each candidate's runs", bottom + 46.0, &marks))
}

fn strip(mut scores: Vec<f64>, axis: &Axis, y: f64) -> String {
    let Some(median) = statistics::median(&scores) else { return String::new() };
    scores.sort_by(f64::total_cmp);
    let last = scores.len() - 1;
    let [left, right] =
        [scores.len() / 4, last - scores.len() / 4].map(|rank| axis.at(scores[rank]));
    let (top, width) = (y - 14.0, right - left);
    let mut marks =
        format!(r#"<rect class="box" x="{left:.1}" y="{top}" width="{width:.1}" height="28"/>"#);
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

    let mut marks = grid(&across, &up);
    let mut label_y = 0.0;
    for (rank, point) in points.iter().enumerate() {
        let (x, y) = (across.at(point.mebibytes), up.at(point.speedup.estimate));
        // Labels stand in a column at the side, so that close points cannot hide them.
        label_y = y.clamp(label_y + 18.0, bottom - 18.0 * (points.len() - rank - 1) as f64);
        let [low, high] = point.reach().map(|bound| [x, up.at(bound)]);
        let shapes = [
            line("leader", [x, y], [across.end + 16.0, label_y]),
            line("bar", low, high),
            circle("point", [x, y], 6.0),
            text("", "start", [across.end + 20.0, label_y + 4.0], &label(comparison, point.index)),
        ];
        marks += &group(comparison, point.index, &shapes.concat());
    }
    Some(svg("Speed-up against peak memory", bottom + 46.0, &marks))
}

impl Point {
    /// Its interval, cut where a very wide one would squash the plot.
    fn reach(&self) -> [f64; 2] {
        let Ratio { estimate, low, high } = self.speedup;
        [low.unwrap_or(estimate), high.unwrap_or(estimate).min(estimate * 4.0)]
    }
}

fn grid(across: &Axis, up: &Axis) -> String {
    let mut marks = String::new();
    for tick in across.ticks() {
        let label = Bytes((tick * f64::from(1 << 20)) as u64).to_string();
        marks += &line("grid", [across.at(tick), up.start], [across.at(tick), up.end]);
        marks += &text("axis", "middle", [across.at(tick), up.start + 16.0], &label);
    }
    for tick in up.ticks() {
        marks += &line("grid", [across.start, up.at(tick)], [across.end, up.at(tick)]);
        marks +=
            &text("axis", "end", [across.start - 6.0, up.at(tick) + 4.0], &format!("{tick:.2}x"));
    }
    marks += &line("one", [across.start, up.at(1.0)], [across.end, up.at(1.0)]);
    marks += &text(
        "axis",
        "middle",
        [(across.start + across.end) / 2.0, up.start + 38.0],
        "Peak memory",
    );
    let title = text("axis", "middle", [-(up.start + up.end) / 2.0, 12.0], "Speed-up");
    marks + &format!(r#"<g transform="rotate(-90)">{title}</g>"#)
}

/// Maps values from `low` to `high` onto places from `start` to `end`.
struct Axis {
    low: f64,
    high: f64,
    start: f64,
    end: f64,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, start: f64, end: f64) -> Option<Self> {
        let (low, high) = statistics::range(values)?;
        let margin = ((high - low) * 0.06).max(high * 0.03).max(1e-12);
        Some(Self { low: (low - margin).max(0.0), high: high + margin, start, end })
    }

    fn at(&self, value: f64) -> f64 {
        self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)
    }

    /// A few round values.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let least = (self.high - self.low) / 7.0;
        let power = 10f64.powf(least.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
        let step = steps.find(|&step| step >= least).unwrap_or(10.0 * power);
        ((self.low / step).ceil() as i64..=(self.high / step) as i64)
            .map(move |tick| tick as f64 * step)
    }
}

fn label(comparison: &Comparison, index: usize) -> String {
    clipped(&format!("{} {}", index + 1, comparison.candidates[index].name), 28)
}

fn svg(title: &str, height: f64, marks: &str) -> String {
    format!(r#"<svg role="img" aria-label="{title}" viewBox="0 0 {WIDTH} {height}">{marks}</svg>"#)
}

fn group(comparison: &Comparison, index: usize, marks: &str) -> String {
    let (tone, name) = (tone(comparison, index), escape(&comparison.candidates[index].name));
    format!("<g class=\"{tone}\"><title>{name}</title>{marks}</g>\n")
}

fn line(class: &str, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2]) -> String {
    format!(r#"<line class="{class}" x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}"/>"#)
}

fn circle(class: &str, [x, y]: [f64; 2], radius: f64) -> String {
    format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="{radius}"/>"#)
}

fn text(class: &str, anchor: &str, [x, y]: [f64; 2], content: &str) -> String {
    let content = escape(content);
    format!(
        r#"<text class="{class}" text-anchor="{anchor}" x="{x:.1}" y="{y:.1}">{content}</text>"#
    )
}
