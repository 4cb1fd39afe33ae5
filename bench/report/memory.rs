//! Resident memory after the load: tables, geometric means, and plots over time.

use super::estimate::Estimate;
use super::results::{Figure, Gap, Results};
use super::statistics::median;
use super::svg::{self, Axis, curve, line, rectangle, text};
use super::table::Table;
use crate::harness::candidates::{GLIBC, JEMALLOC, MISHIM, PLAIN_MIMALLOC, TCMALLOC};
use crate::harness::record::Trace;
use crate::harness::trace::AT_DEFAULTS;

pub const RIVALS: [&str; 4] = [GLIBC.name, JEMALLOC.name, TCMALLOC.name, PLAIN_MIMALLOC.name];
/// The jobs that make traces, and what each one's workloads are called together.
const JOBS: [(&str, &str); 2] =
    [("memory-cases", "footprint cases"), ("memory-servers", "servers")];

const COLUMNS: usize = 3;
const PANEL: [f64; 2] = [330.0, 230.0];
const TOP: f64 = 64.0;
/// The classes follow the order of [`AT_DEFAULTS`]. Dashes tell the lines apart without colour.
const STYLE: &str = "<style>\
text { font: 12px system-ui, sans-serif; fill: #1f2328 } \
.title { font-size: 15px; font-weight: 600 } .name { font-weight: 600 } \
.background { fill: white } .grid { stroke: #e1e4e8 } polyline, .key { stroke-width: 1.5 } \
.c0 { stroke: #1f2328 } .c1 { stroke: #e69f00 } .c2 { stroke: #009e73; stroke-dasharray: 6 3 } \
.c3 { stroke: #cc79a7 } .c4 { stroke: #0072b2; stroke-width: 2.5 } \
.c5 { stroke: #56b4e9; stroke-width: 2; stroke-dasharray: 3 3 }</style>";

impl Trace {
    fn after(&self) -> f64 {
        median(&self.after_mib).unwrap_or(f64::NAN)
    }

    fn peak(&self) -> f64 {
        self.points.iter().map(|&[_, mib]| mib).fold(0.0, f64::max)
    }
}

fn by_workload(traces: &[Trace]) -> impl Iterator<Item = &[Trace]> {
    traces.chunk_by(|a, b| a.workload == b.workload)
}

/// The geometric mean over the workloads of all these jobs, or none: a mean of some would mislead.
fn mean_mib(results: &Results, jobs: &[(&str, &str)], candidate: &str) -> Result<f64, Gap> {
    let mut logarithms = Vec::new();
    for (job, _) in jobs {
        let record = results.records.iter().find(|it| it.job == *job).ok_or(Gap::NotRun)?;
        let traces = record.measurements.traces.iter().filter(|it| it.candidate == candidate);
        logarithms.extend(traces.map(|trace| trace.after().ln()));
    }
    Ok((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

/// How many times a rival's memory mishim holds, over every workload.
pub fn against(results: &Results, rival: &str) -> Figure {
    Ok(Estimate::exact(mean_mib(results, &JOBS, MISHIM.name)? / mean_mib(results, &JOBS, rival)?))
}

/// How many times glibc's memory the servers hold on a candidate.
pub fn of_servers(results: &Results, candidate: &str) -> Figure {
    let mean = |name| mean_mib(results, &JOBS[1..], name);
    Ok(Estimate::exact(mean(candidate)? / mean(GLIBC.name)?))
}

/// None unless every job has run.
pub fn summary(results: &Results) -> Option<Table> {
    let groups = [(JOBS[0].1, &JOBS[..1]), (JOBS[1].1, &JOBS[1..]), ("all", &JOBS[..])];
    let row = |(name, jobs): (&str, _)| {
        let means =
            AT_DEFAULTS.map(|it| Some(format!("{:.1}", mean_mib(results, jobs, it.name).ok()?)));
        [Some(name.into())].into_iter().chain(means).collect()
    };
    let rows: Vec<_> = groups.into_iter().map(row).collect::<Option<_>>()?;
    let heading =
        [&["MiB after the load, geometric mean"], &AT_DEFAULTS.map(|it| it.name)[..]].concat();
    Some(Table::new(&heading, rows.into_iter()))
}

pub fn table(traces: &[Trace]) -> Table {
    let row = |runs: &[Trace]| {
        let cells = runs.iter().map(|run| format!("{:.0} ({:.0})", run.after(), run.peak()));
        [runs[0].workload.clone()].into_iter().chain(cells).collect()
    };
    let heading = ["MiB after the load (and at the peak)"].into_iter().chain(candidates(traces));
    Table::new(&Vec::from_iter(heading), by_workload(traces).map(row))
}

fn candidates(traces: &[Trace]) -> impl Iterator<Item = &str> {
    by_workload(traces).take(1).flatten().map(|run| run.candidate.as_str())
}

/// A candidate has one colour in every plot. A tuned one borrows that of its place in the list.
fn class(index: usize, candidate: &str) -> String {
    let usual = AT_DEFAULTS.iter().position(|it| it.name == candidate);
    format!("c{}", usual.unwrap_or(index))
}

/// One panel for each workload.
pub fn plot(traces: &[Trace]) -> String {
    let title = "Resident memory over time; lower is better";
    let rows = by_workload(traces).count().div_ceil(COLUMNS);
    let size = [PANEL[0] * COLUMNS as f64, TOP + PANEL[1] * rows as f64];
    let mut parts = vec![
        STYLE.into(),
        rectangle("background", [0.0, 0.0], size),
        text("title", "start", [16.0, 26.0], title),
    ];
    for (index, name) in candidates(traces).enumerate() {
        let left = 16.0 + 150.0 * index as f64;
        parts.push(line(&format!("key {}", class(index, name)), [left, 46.0], [left + 28.0, 46.0]));
        parts.push(text("", "start", [left + 34.0, 50.0], name));
    }
    for (index, runs) in by_workload(traces).enumerate() {
        let x = PANEL[0] * (index % COLUMNS) as f64 + 4.0;
        let y = TOP + PANEL[1] * (index / COLUMNS) as f64;
        parts.push(format!(r#"<g transform="translate({x} {y})">{}</g>"#, panel(runs)));
    }
    svg::svg(title, size, &parts.join("\n")) + "\n"
}

fn panel(runs: &[Trace]) -> String {
    let ([left, right], [top, bottom]) = ([54.0, PANEL[0] - 18.0], [26.0, PANEL[1] - 50.0]);
    let times = || runs.iter().flat_map(|run| &run.points).map(|&[seconds, _]| seconds);
    let (low, high) = (times().fold(0.0, f64::min), times().fold(0.0, f64::max));
    let across = Axis { low, high, start: left, end: right };
    let high = 1.05 * runs.iter().map(Trace::peak).fold(1.0, f64::max);
    let up = Axis { low: 0.0, high, start: bottom, end: top };
    let draw = |(index, run): (usize, &Trace)| {
        let points = run.points.iter().map(|&[seconds, mib]| [across.at(seconds), up.at(mib)]);
        let tooltip = format!("{}: {:.0} MiB at the end", run.candidate, run.after());
        let class = class(index, &run.candidate);
        svg::group(&class, &tooltip, &curve(&class, points))
    };
    let whole = |value| format!("{value:.0}");
    let frame = [
        text("name", "start", [left, 16.0], &runs[0].workload),
        across.draw_across([top, bottom], "seconds after the load", whole),
        up.draw_up([left, right], "MiB", whole),
    ];
    frame.into_iter().chain(runs.iter().enumerate().map(draw)).collect()
}
