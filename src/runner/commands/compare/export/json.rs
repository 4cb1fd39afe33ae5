//! hyperfine's JSON, with our keys after its own.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::runner::measure::candidate::Sample;
use crate::runner::measure::comparison::{Comparison, Verdict};
use crate::runner::measure::failure::Failure;
use crate::runner::measure::parameters::Parameters;
use crate::runner::measure::statistics::{self, Ratio};
use crate::runner::measure::wording;
use crate::runner::os::interrupt;

const FORMAT: u32 = 1;
/// Above this many candidates, the ratios between all pairs are left out.
const MAX_FOR_PAIRS: usize = 32;

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    rounds: usize,
    seed: u64,
    interrupted: bool,
    /// The name of the deciding metric; null for wall time.
    judged_by: Option<&'a str>,
    winner: Option<usize>,
    results: Vec<Entry<'a>>,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    pub command: &'a str,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub median: Option<f64>,
    pub user: Option<f64>,
    pub system: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    times: Vec<f64>,
    memory_usage_byte: Vec<u64>,
    exit_codes: Vec<i32>,
    parameters: &'a Parameters,
    name: &'a str,
    command_line: &'a str,
    allocator: &'a str,
    label: Option<&'static str>,
    active: bool,
    output_matches: Option<bool>,
    speedup: Option<Ratio>,
    verdict: Option<Verdict>,
    speedup_over: Vec<Option<Ratio>>,
    user_times: Vec<f64>,
    system_times: Vec<f64>,
    minor_faults: Vec<u64>,
    major_faults: Vec<u64>,
    peak_memory_byte: Option<u64>,
    tree_memory_byte: Option<u64>,
    metrics: BTreeMap<&'a str, MetricEntry>,
    failure: Option<&'a Failure>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct MetricEntry {
    better: &'static str,
    median: Option<f64>,
    values: Vec<f64>,
}

pub fn render(comparison: &Comparison, seed: u64) -> Result<Vec<u8>> {
    let others = comparison.indices().filter(|_| comparison.candidates.len() <= MAX_FOR_PAIRS);
    let with_pairs = |index| Entry {
        speedup_over: others.clone().map(|other| comparison.speedup(index, other)).collect(),
        ..entry(comparison, index)
    };
    let document = Document {
        format: FORMAT,
        rounds: comparison.rounds(),
        seed,
        interrupted: interrupt::exit_status().is_some(),
        judged_by: comparison.metrics.first().map(|metric| &*metric.name),
        winner: comparison.winner(),
        results: comparison.indices().map(with_pairs).collect(),
    };
    Ok((serde_json::to_string_pretty(&document)? + "\n").into_bytes())
}

pub fn entry<'a>(comparison: &Comparison<'a>, index: usize) -> Entry<'a> {
    let candidate = &comparison.candidates[index];
    let counts = |count: fn(&Sample) -> u64| candidate.samples.iter().map(count).collect();
    let metrics = comparison.metrics.iter().enumerate().map(|(position, metric)| {
        let values = candidate.series(|sample| sample.metrics[position]);
        let median = statistics::median(&values);
        (&*metric.name, MetricEntry { better: metric.direction(), median, values })
    });
    let times = candidate.series(|sample| sample.seconds);
    let (min, max) = statistics::range(times.iter().copied()).unzip();
    Entry {
        command: &candidate.title,
        mean: statistics::mean(&times),
        stddev: statistics::deviation(&times),
        median: statistics::median(&times),
        user: candidate.mean(|sample| sample.usage.user),
        system: candidate.mean(|sample| sample.usage.system),
        min,
        max,
        times,
        memory_usage_byte: counts(|sample| sample.memory),
        exit_codes: candidate.samples.iter().map(|sample| sample.exit_code).collect(),
        parameters: &candidate.task.parameters,
        name: &candidate.name,
        command_line: &candidate.task.script.line,
        allocator: &candidate.allocator.name,
        label: candidate.allocator.caveat(),
        active: candidate.proof.active,
        output_matches: candidate.output.matches(),
        speedup: comparison.speedups[index],
        verdict: comparison.verdict(index),
        speedup_over: Vec::new(),
        user_times: candidate.series(|sample| sample.usage.user),
        system_times: candidate.series(|sample| sample.usage.system),
        minor_faults: counts(|sample| sample.usage.minor_faults),
        major_faults: counts(|sample| sample.usage.major_faults),
        peak_memory_byte: candidate.peak_memory(),
        tree_memory_byte: candidate.tree_memory,
        metrics: metrics.collect(),
        failure: candidate.failure.as_ref(),
        notes: wording::remarks(candidate),
    }
}
