//! The report as JSON, with every frame spelt out.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Report;
use super::capped::Capped;
use super::changes::change;
use super::paths::{Pair, Paths};
use crate::runner::profile::recording::{
    Amount, Bucket, Code, Figures, Metric, Process, Profile, Short, Site, StackId, histogram,
};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<S, C> {
    format: u32,
    metric: Metric,
    #[serde(flatten)]
    overview: Value,
    sites: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<C>,
}

/// A list whose items are made one at a time as it is written.
struct Each<T, F>(Vec<T>, F);

impl<T, F: Fn(&T) -> Value> Serialize for Each<T, F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(&self.1))
    }
}

pub fn render(report: &Report) -> Result<Vec<u8>> {
    let Report { profile, base, metric } = report;
    let paths = base.is_some().then(|| Paths::new(report));
    let document = Document {
        format: FORMAT,
        metric: *metric,
        overview: overview(profile),
        sites: Each(merged_sites(profile, *metric), |merged: &Merged| site(&profile.code, merged)),
        base: base.as_ref().map(overview),
        changes: paths.as_ref().map(|paths| changes(report, paths)),
    };
    let mut out = Capped::default();
    serde_json::to_writer(&mut out, &document)?;
    out.write_all(b"\n")?;
    Ok(out.0)
}

fn overview(profile: &Profile) -> Value {
    json!({
        "command": profile.command,
        "started_unix_ns": profile.started_unix_ns,
        "duration_ns": profile.duration_ns,
        "sample_bytes": profile.sample_bytes,
        "notes": profile.caveats(),
        "dropped_processes": profile.dropped_processes,
        "total": figures(&profile.total()),
        "modules": profile.code.modules,
        "processes": profile.processes.iter().map(process).collect::<Value>(),
    })
}

fn process(process: &Process) -> Value {
    let point = |&(time_ns, live_bytes)| json!({"time_ns": time_ns, "live_bytes": live_bytes});
    json!({
        "pid": process.pid,
        "parent": process.parent,
        "command": process.command,
        "ending": process.ending,
        "peak_bytes": process.peak_bytes,
        "total": figures(&process.total()),
        "untracked": amount(process.dropped.untracked),
        "timeline": process.timeline.iter().map(point).collect::<Value>(),
    })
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

fn site(code: &Code, merged: &Merged) -> Value {
    let sites = merged.parts.iter().map(|(_, site)| site);
    let mut pids: Vec<_> = merged.parts.iter().map(|(pid, _)| pid).collect();
    pids.sort_unstable();
    pids.dedup();
    let mut value = figures(&merged.figures);
    value["pids"] = json!(pids);
    value["sizes"] = bars(sites.clone().flat_map(|site| &site.sizes));
    value["lifetimes_ns"] = bars(sites.flat_map(|site| &site.lifetimes));
    value["stack"] = stack(code, merged.stack);
    value
}

fn stack(code: &Code, stack: StackId) -> Value {
    let mut calls = Vec::new();
    for frame in code.stacks[stack as usize].iter().map(|&id| &code.frames[id as usize]) {
        for (index, place) in frame.places.iter().enumerate() {
            let function = &code.functions[place.function as usize];
            calls.push(json!({
                "function": function.name,
                "file": (!function.file.is_empty()).then_some(&function.file),
                "line": (place.line != 0).then_some(place.line),
                "inlined": index + 1 < frame.places.len(),
                "module": frame.module.map(|id| &code.modules[id as usize].path),
                "address": format!("{:#x}", frame.address),
            }));
        }
    }
    calls.into()
}

fn changes(report: &Report, paths: &Paths) -> impl Serialize {
    let size = |pair: &Pair| change(report.metric, pair).value.abs();
    let mut pairs: Vec<_> = paths.pairs(report).into_iter().collect();
    pairs.retain(|(_, pair)| size(pair) >= 0.5);
    pairs.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    Each(pairs, move |(path, pair): &(u32, Pair)| {
        let change = change(report.metric, pair);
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
