//! The report as JSON, with every frame spelt out. That can take gigabytes, so it is streamed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::changes::{self, Row};
use super::pairs::Pair;
use super::paths::Paths;
use super::subject::Report;
use crate::runner::profile::recording::resident::{MappingSite, Trend};
use crate::runner::profile::recording::{
    Amount, Bucket, Code, Figures, Metric, Process, Profile, Short, Site, StackId, histogram,
};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<S, C> {
    format: u32,
    metric: Value,
    #[serde(flatten)]
    overview: Value,
    sites: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<C>,
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<Value>,
}

/// A list whose items are made one at a time as it is written.
struct Each<T, F>(Vec<T>, F);

impl<T, Item: Serialize, F: Fn(&T) -> Item> Serialize for Each<T, F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(&self.1))
    }
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Report { profile, base, metric, top, .. } = report;
    let mut sites = merged_sites(profile, *metric);
    sites.truncate(top.unwrap_or(usize::MAX));
    let paths = base.is_some().then(|| Paths::new(report));
    let document = Document {
        format: FORMAT,
        metric: if report.is_by_resident { json!("resident") } else { json!(metric) },
        overview: overview(profile),
        sites: Each(sites, |merged: &Merged| site(&profile.code, merged)),
        base: base.as_ref().map(overview),
        changes: paths.as_ref().map(|paths| changes(report, paths)),
        series: series(report),
    };
    serde_json::to_writer(&mut *out, &document)?;
    out.write_all(b"\n")
}

fn overview(profile: &Profile) -> Value {
    json!({
        "command": profile.command,
        "started_unix_ns": profile.started_unix_ns,
        "duration_ns": profile.duration_ns,
        "sample_bytes": profile.sample_bytes,
        "attached": profile.attached,
        "notes": profile.caveats(),
        "dropped_processes": profile.dropped_processes,
        "total": figures(&profile.total()),
        "pss_bytes": profile.pss_bytes(),
        "modules": profile.code.modules,
        "processes": profile.processes.iter().filter(|it| !it.is_stand_in).map(|it| process(profile, it)).collect::<Value>(),
    })
}

fn process(profile: &Profile, process: &Process) -> Value {
    let point = |&(time_ns, live_bytes)| json!({"time_ns": time_ns, "live_bytes": live_bytes});
    json!({
        "pid": process.pid,
        "parent": process.parent,
        "command": process.command,
        "ending": process.ending,
        "killed_by": process.killed_by,
        "skipped_exit": process.skipped_exit,
        "peak_bytes": process.peak_bytes,
        "total": figures(&process.total()),
        "untracked": amount(process.dropped.untracked),
        "timeline": process.timeline.iter().map(point).collect::<Value>(),
        "heap": process.heap,
        "runtime": process.runtime,
        "resident": resident(profile, process),
        "mappings": process.mappings.iter().map(|it| mapping(&profile.code, it)).collect::<Value>(),
    })
}

fn resident(profile: &Profile, process: &Process) -> Option<Value> {
    let Trend { last, peak, growing, sentence, .. } = Trend::of(process, profile.attached)?;
    Some(json!({
        "last": last,
        "peak": peak,
        "growing": growing,
        "verdict": sentence,
        "timeline": process.resident,
    }))
}

fn mapping(code: &Code, site: &MappingSite) -> Value {
    let mut value = json!(site);
    value["stack"] = json!(stack(code, site.stack));
    value
}

/// One stack in all processes.
#[derive(Default)]
struct Merged<'a> {
    stack: StackId,
    figures: Figures,
    parts: Vec<(u32, &'a Site)>,
}

fn merged_sites(profile: &Profile, metric: Metric) -> Vec<Merged<'_>> {
    let mut by_stack = BTreeMap::new();
    for process in &profile.processes {
        for site @ &Site { stack, .. } in &process.sites {
            let merged = by_stack.entry(stack).or_insert(Merged { stack, ..Merged::default() });
            merged.figures += site.figures;
            merged.parts.push((process.pid, site));
        }
    }
    let mut merged: Vec<_> = by_stack.into_values().collect();
    merged.sort_by(|a, b| metric.of(&b.figures).value.total_cmp(&metric.of(&a.figures).value));
    merged
}

#[derive(Serialize)]
struct SpeltSite<'a> {
    #[serde(flatten)]
    figures: Value,
    stack: Vec<SpeltCall<'a>>,
}

#[derive(Serialize)]
struct SpeltCall<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined: bool,
    module: Option<&'a str>,
    address: String,
}

fn site<'a>(code: &'a Code, merged: &Merged) -> SpeltSite<'a> {
    let sites = merged.parts.iter().map(|(_, site)| site);
    let mut pids: Vec<_> = merged.parts.iter().map(|(pid, _)| pid).collect();
    pids.sort_unstable();
    pids.dedup();
    let mut value = figures(&merged.figures);
    value["pids"] = json!(pids);
    value["sizes"] = bars(sites.clone().flat_map(|site| &site.sizes));
    value["lifetimes_ns"] = bars(sites.flat_map(|site| &site.lifetimes));
    SpeltSite { figures: value, stack: stack(code, merged.stack) }
}

fn stack(code: &Code, stack: StackId) -> Vec<SpeltCall<'_>> {
    let mut calls = Vec::new();
    for frame in code.stacks[stack as usize].iter().map(|&id| &code.frames[id as usize]) {
        for (index, place) in frame.places.iter().enumerate() {
            let function = &code.functions[place.function as usize];
            calls.push(SpeltCall {
                function: &function.name,
                file: (!function.file.is_empty()).then_some(&function.file),
                line: (place.line != 0).then_some(place.line),
                inlined: index + 1 < frame.places.len(),
                module: frame.module.map(|id| code.modules[id as usize].path.as_str()),
                address: format!("{:#x}", frame.address),
            });
        }
    }
    calls
}

fn changes(report: &Report, paths: &Paths) -> impl Serialize {
    let size = |pair: &Pair| pair.change(report.metric).value.abs();
    let mut pairs: Vec<_> = paths.pairs(report).into_iter().collect();
    pairs.retain(|(_, pair)| size(pair) >= 0.5);
    pairs.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    pairs.truncate(report.top.unwrap_or(usize::MAX));
    Each(pairs, move |(path, pair): &(u32, Pair)| {
        let change = pair.change(report.metric);
        let mut functions: Vec<_> = paths.names_of(*path).collect();
        functions.reverse();
        json!({
            "functions": functions,
            "base": figures(&pair.base),
            "now": figures(&pair.now),
            "change": change.value.round() as i64,
            "change_error": Short(change.margin().round()),
        })
    })
}

fn series(report: &Report) -> Option<Value> {
    let (series, metric) = (report.series.as_ref()?, report.metric);
    let site = |row: &&Row| {
        let values = series.values(&row.key, metric).into_iter().map(|it| Short(it.round()));
        json!({
            "function": row.call.name,
            "file": Some(row.call.file).filter(|file| !file.is_empty()),
            "line": Some(row.call.line).filter(|&line| line != 0),
            "values": values.collect::<Vec<_>>(),
        })
    };
    let rows = changes::rows(report);
    let (ranked, _) = changes::ranked(report, &rows, metric, report.top.unwrap_or(usize::MAX));
    Some(json!({"times_ns": series.times_ns, "sites": ranked.iter().map(site).collect::<Value>()}))
}

fn figures(figures: &Figures) -> Value {
    json!({
        "allocated": amount(figures.allocated),
        "peak": amount(figures.peak),
        "live": amount(figures.live),
    })
}

fn amount(amount: Amount) -> Value {
    let whole = |figure: f64| figure.round() as u64;
    json!({
        "count": whole(amount.count),
        "count_error": whole(amount.count().margin()),
        "bytes": whole(amount.bytes),
        "bytes_error": whole(amount.bytes().margin()),
    })
}

fn bars<'a>(buckets: impl Iterator<Item = &'a Bucket>) -> Value {
    let bar = |Bucket { low, high, count }| json!({"low": low, "high": (high != u64::MAX).then_some(high), "count": count.round() as u64});
    histogram::merge(buckets.copied()).into_iter().map(bar).collect()
}
