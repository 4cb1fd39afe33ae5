//! The report as one HTML file that needs nothing else.

mod resident;
mod rows;

use std::io::{self, Write};

use serde::Serialize;

use self::rows::Rows;
use super::changes::{self, Row};
use super::paths::{PathId, Paths};
use super::subject::Report;
use crate::runner::base::html;
use crate::runner::base::output::printable;
use crate::runner::profile::recording::callers::brief;
use crate::runner::profile::recording::trace::Call;
use crate::runner::profile::recording::{
    Bucket, Ending, Interner, Metric, Profile, Short, histogram, summary,
};

const BODY: &str = include_str!("body.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 9] = [
    include_str!("common.js"),
    include_str!("flame.js"),
    include_str!("charts.js"),
    include_str!("growth.js"),
    include_str!("resident.js"),
    include_str!("search.js"),
    include_str!("table.js"),
    include_str!("address.js"),
    include_str!("main.js"),
];
const TABLE_ROWS: usize = 20;
const CURVES: usize = 8;
/// The page may load nothing.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    metric: Metric,
    notes: Vec<String>,
    names: &'a [&'a str],
    /// The names as they are drawn.
    labels: Vec<String>,
    paths: &'a [Vec<u32>],
    /// Such as `orders.c:12`.
    locations: Vec<String>,
    /// The whole path of each.
    files: Vec<&'a str>,
    stacks: Vec<Stack>,
    rows: Vec<rows::Row<'a>>,
    top: usize,
    is_one_run: bool,
    growth: Option<Growth<'a>>,
    profile: Run<'a>,
    base: Option<Run<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    command: String,
    conditions: String,
    is_sampled: bool,
    is_running: bool,
    /// Its bytes and its title.
    pss: Option<(u64, &'static str)>,
    processes: Vec<Process<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Process<'a> {
    pid: u32,
    command: &'a str,
    ending: Ending,
    killed_by: Option<&'a str>,
    peak_bytes: u64,
    timeline: &'a [(u64, u64)],
    resident: Option<resident::Resident>,
    sites: Vec<Site>,
}

/// A path, the location of each of its names, and a row.
#[derive(Serialize, PartialEq, Eq, Hash)]
struct Stack(PathId, Vec<u32>, u32);

#[derive(Serialize)]
struct Growth<'a> {
    times: &'a [u64],
    /// By [`Metric::ALL`]: the label, the location and the values of the sites that grew most.
    curves: [Vec<(String, String, Vec<Short>)>; 4],
}

/// A stack; its values and then their standard errors, by [`Metric::ALL`]; its sizes; its lifetimes.
/// With a base, the errors are the site's part in that of the change.
#[derive(Serialize)]
struct Site(u32, [Short; 4], [Short; 4], Vec<(u32, Short)>, Vec<(u32, Short)>);

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let paths = Paths::new(report);
    let mut tables = Tables::new(report, &paths);
    let profile = tables.run(&report.profile, false);
    let base = report.base.as_ref().map(|base| tables.run(base, true));
    let locations = tables.locations.into_values();
    let data = html::script_json(&Data {
        metric: report.metric,
        notes: report.caveats(),
        names: &paths.names,
        labels: paths.names.iter().map(|name| brief(name)).collect(),
        paths: &paths.paths,
        locations: locations.iter().map(Call::location).collect(),
        files: locations.iter().map(|call| call.file).collect(),
        stacks: tables.stacks.into_values(),
        rows: tables.rows.all,
        top: report.top.unwrap_or(TABLE_ROWS),
        is_one_run: report.is_one_run,
        growth: growth(report),
        profile,
        base,
    })?;
    let title = html::escape(&printable(&report.profile.command_line()));
    let scripts = SCRIPTS.join("\n");
    write!(
        out,
        "<!doctype html>
<html lang=\"en\">
<meta charset=\"utf-8\">
<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">
<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">
<title>{title} - mishim profile</title>
<style>\n{STYLE}</style>
{BODY}<script type=\"application/json\" id=\"data\">{data}</script>
<script>\n{scripts}</script>
"
    )
}

fn growth(report: &Report) -> Option<Growth<'_>> {
    let (series, rows) = (report.series.as_ref()?, changes::rows(report));
    let curves = Metric::ALL.map(|metric| {
        let curve = |row: &Row| {
            let values = series.values(&row.key, metric).into_iter().map(Short);
            (row.label(), row.call.location(), values.collect())
        };
        let (ranked, _) = changes::ranked(report, &rows, metric, report.top.unwrap_or(CURVES));
        ranked.into_iter().map(curve).collect()
    });
    Some(Growth { times: &series.times_ns, curves })
}

/// What the profile and the base share, each thing once.
struct Tables<'a> {
    report: &'a Report,
    paths: &'a Paths<'a>,
    rows: Rows<'a>,
    locations: Interner<Call<'a>>,
    stacks: Interner<Stack>,
}

impl<'a> Tables<'a> {
    fn new(report: &'a Report, paths: &'a Paths) -> Self {
        let (locations, stacks) = Default::default();
        Self { report, paths, rows: Rows::of(report), locations, stacks }
    }

    fn run(&mut self, profile: &'a Profile, is_base: bool) -> Run<'a> {
        let report = self.report;
        let mut sites = report.parts().filter(|part| part.is_base == is_base).map(|part| {
            let (site, pair) = (part.site, part.pair);
            let locate = |call| self.locations.intern(Call { name: "", ..call });
            let locations = profile.code.calls_of(site.stack).rev().map(locate).collect();
            let row = self.rows.of_stack[&(is_base, site.stack)];
            Site(
                self.stacks.intern(Stack(self.paths.of(is_base, site.stack), locations, row)),
                Metric::ALL.map(|metric| Short(metric.of(&site.figures).value)),
                Metric::ALL.map(|metric| Short(pair.change(metric).variance.sqrt())),
                by_power_of_two(&site.sizes),
                by_power_of_two(&site.lifetimes),
            )
        });
        let processes = profile.processes.iter().zip(resident::of(profile));
        let processes = processes.map(|(process, resident)| Process {
            resident,
            pid: process.pid,
            command: &process.command,
            ending: process.ending,
            killed_by: process.killed_by.as_deref(),
            peak_bytes: process.peak_bytes,
            timeline: &process.timeline,
            sites: sites.by_ref().take(process.sites.len()).collect(),
        });
        Run {
            command: profile.command_line(),
            conditions: summary::conditions(profile),
            is_sampled: profile.sample_bytes.is_some(),
            is_running: profile.is_running(),
            pss: profile
                .pss_bytes()
                .filter(|_| !profile.lacks_pss())
                .map(|it| (it, profile.pss_title())),
            processes: processes.collect(),
        }
    }
}

/// Counts by the least `n` for which the values are at most 2^n. An open bucket follows its `low`.
fn by_power_of_two(buckets: &[Bucket]) -> Vec<(u32, Short)> {
    let widen = |&Bucket { low, high, count }| {
        let top = if high == u64::MAX { low.saturating_add(1) } else { high };
        let power = u64::from(u64::BITS - top.saturating_sub(1).leading_zeros());
        Bucket { low: power, high: power, count }
    };
    let merged = histogram::merge(buckets.iter().map(widen));
    merged.iter().map(|bucket| (bucket.low as u32, Short(bucket.count))).collect()
}
