//! The report as one HTML file that needs nothing else.

use anyhow::Result;
use serde::Serialize;

use super::Report;
use super::paths::{PathId, Paths};
use crate::runner::base::html;
use crate::runner::base::output::printable;
use crate::runner::profile::recording::callers::brief;
use crate::runner::profile::recording::{
    Bucket, Ending, Metric, Profile, Short, histogram, summary,
};

const BODY: &str = include_str!("body.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 4] = [
    include_str!("common.js"),
    include_str!("flame.js"),
    include_str!("charts.js"),
    include_str!("main.js"),
];
/// The page may load nothing.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

#[derive(Serialize)]
struct Data<'a> {
    metric: Metric,
    notes: Vec<String>,
    names: &'a [&'a str],
    /// The names as they are drawn.
    labels: Vec<String>,
    paths: &'a [Vec<u32>],
    profile: Run<'a>,
    base: Option<Run<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    command: String,
    conditions: String,
    is_sampled: bool,
    processes: Vec<Process<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Process<'a> {
    pid: u32,
    command: &'a str,
    ending: Ending,
    peak_bytes: u64,
    timeline: &'a [(u64, u64)],
    sites: Vec<Site>,
}

/// A path; its values and then their standard errors, by [`Metric::ALL`]; its sizes; its lifetimes.
#[derive(Serialize)]
struct Site(PathId, [Short; 4], [Short; 4], Vec<(u32, Short)>, Vec<(u32, Short)>);

pub fn render(report: &Report) -> Result<Vec<u8>> {
    let paths = Paths::new(report);
    let data = html::script_json(&Data {
        metric: report.metric,
        notes: report.caveats(),
        names: &paths.names,
        labels: paths.names.iter().map(|name| brief(name)).collect(),
        paths: &paths.paths,
        profile: run(&report.profile, &paths.of_profile),
        base: report.base.as_ref().map(|base| run(base, &paths.of_base)),
    })?;
    let title = html::escape(&printable(&report.profile.command_line()));
    let scripts = SCRIPTS.join("\n");
    let page = format!(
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
    );
    Ok(page.into())
}

fn run<'a>(profile: &'a Profile, path_of: &[PathId]) -> Run<'a> {
    let processes = profile.processes.iter().map(|process| {
        let sites = process.sites.iter().map(|site| {
            let estimates = Metric::ALL.map(|metric| metric.of(&site.figures));
            Site(
                path_of[site.stack as usize],
                estimates.map(|estimate| Short(estimate.value)),
                estimates.map(|estimate| Short(estimate.variance.sqrt())),
                by_power_of_two(&site.sizes),
                by_power_of_two(&site.lifetimes),
            )
        });
        Process {
            pid: process.pid,
            command: &process.command,
            ending: process.ending,
            peak_bytes: process.peak_bytes,
            timeline: &process.timeline,
            sites: sites.collect(),
        }
    });
    let (command, conditions) = (profile.command_line(), summary::conditions(profile));
    let is_sampled = profile.sample_bytes.is_some();
    Run { command, conditions, is_sampled, processes: processes.collect() }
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
