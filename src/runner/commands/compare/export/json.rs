//! hyperfine's JSON, with our keys after its own.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use crate::runner::measure::comparison::{Comparison, Verdict};
use crate::runner::measure::failure::Failure;
use crate::runner::measure::figure::{Figure, Level};
use crate::runner::measure::parameters::Parameters;
use crate::runner::measure::sample::{ProgramUsage, Sample, ServerMemory};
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
    memory_winner: Option<usize>,
    warmed_memory_byte: Option<u64>,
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
    metrics: BTreeMap<&'a str, MetricEntry<'a>>,
    failure: Option<&'a Failure>,
    notes: Vec<String>,
    memory_verdict: Option<&'static str>,
    memory: BTreeMap<&'static str, Option<LevelEntry>>,
    memory_curves: Vec<&'a ServerMemory>,
    programs: BTreeMap<&'a str, ProgramEntry>,
    variables: BTreeMap<&'a str, &'a str>,
    left_work_running: bool,
}

#[derive(Serialize)]
struct MetricEntry<'a> {
    better: &'static str,
    median: Option<f64>,
    values: Vec<f64>,
    unit: Option<&'a str>,
    speedup: Option<Ratio>,
    verdict: Option<&'static str>,
}

/// In bytes.
#[derive(Serialize)]
struct LevelEntry {
    median: u64,
    low: Option<u64>,
    high: Option<u64>,
    values: Vec<u64>,
    /// Over the reference's, so below one is less.
    ratio: Option<Ratio>,
    verdict: Option<&'static str>,
}

#[derive(Serialize)]
struct ProgramEntry {
    cpu_times: Vec<f64>,
    faults: Vec<u64>,
    memory_usage_byte: Vec<u64>,
    speedup: Option<Ratio>,
    verdict: Option<&'static str>,
}

pub fn render(comparison: &Comparison, seed: u64) -> Result<Vec<u8>> {
    let others = comparison.indices().filter(|_| comparison.candidates.len() <= MAX_FOR_PAIRS);
    let with_pairs = |index| Entry {
        speedup_over: others.clone().map(|other| comparison.speedup(index, other)).collect(),
        ..entry(comparison, index)
    };
    let samples = comparison.candidates.iter().flat_map(|candidate| &candidate.samples);
    let document = Document {
        format: FORMAT,
        rounds: comparison.rounds(),
        seed,
        interrupted: interrupt::exit_status().is_some(),
        judged_by: comparison.metrics.first().map(|metric| &*metric.name),
        winner: comparison.winner(),
        memory_winner: comparison.best_in(Figure::Memory(comparison.memory_level())),
        warmed_memory_byte: samples
            .map(|sample| sample.warmed_bytes)
            .max()
            .filter(|&bytes| bytes > 0),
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
        let figure = Figure::Metric(position, metric);
        let (speedup, verdict) =
            (comparison.gain(figure, index, 0), comparison.verdict_key(figure, index));
        (
            &*metric.name,
            MetricEntry {
                better: metric.direction(),
                median,
                values,
                unit: metric.unit(),
                speedup,
                verdict,
            },
        )
    });
    let programs: BTreeSet<_> = candidate
        .samples
        .iter()
        .flat_map(|sample| sample.programs.keys().map(String::as_str))
        .collect();
    let variables = candidate.allocator.variables.iter();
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
        tree_memory_byte: candidate.tree_memory(),
        metrics: metrics.collect(),
        failure: candidate.failure.as_ref(),
        notes: wording::remarks(comparison, index),
        memory_verdict: comparison.verdict_key(Figure::Memory(comparison.memory_level()), index),
        memory: Level::ALL
            .map(|level| (level.name(), level_entry(comparison, level, index)))
            .into(),
        memory_curves: candidate
            .samples
            .iter()
            .filter_map(|sample| sample.server.as_ref())
            .collect(),
        variables: variables.map(|(name, value)| (name.as_str(), value.as_str())).collect(),
        left_work_running: candidate.leaves_work(),
        programs: programs
            .into_iter()
            .map(|name| (name, program_entry(comparison, name, index)))
            .collect(),
    }
}

fn level_entry(comparison: &Comparison, level: Level, index: usize) -> Option<LevelEntry> {
    let figure = Figure::Memory(level);
    let (low, high) = comparison
        .bounds(figure, index)
        .map(|(low, high)| (low.round() as u64, high.round() as u64))
        .unzip();
    Some(LevelEntry {
        median: comparison.median(figure, index)? as u64,
        low,
        high,
        values: comparison.series(figure, index).into_iter().map(|bytes| bytes as u64).collect(),
        ratio: comparison.gain(figure, index, 0).map(Ratio::inverse),
        verdict: comparison.verdict_key(figure, index),
    })
}

fn program_entry(comparison: &Comparison, name: &str, index: usize) -> ProgramEntry {
    let samples = comparison.candidates[index].samples.iter();
    let runs: Vec<ProgramUsage> =
        samples.map(|sample| sample.programs.get(name).copied().unwrap_or_default()).collect();
    ProgramEntry {
        cpu_times: runs.iter().map(|used| used.cpu_seconds).collect(),
        faults: runs.iter().map(|used| used.faults).collect(),
        memory_usage_byte: runs.iter().map(|used| used.memory).collect(),
        speedup: comparison.gain(Figure::Program(name), index, 0),
        verdict: comparison.verdict_key(Figure::Program(name), index),
    }
}
