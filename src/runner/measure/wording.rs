//! What a comparison found, in sentences that every output shares.

use super::candidate::{Candidate, OutputMatch};
use super::comparison::Comparison;
use super::figure::Figure;
use super::statistics::{Ratio, rounds_for_ranks};
use super::warming;
use crate::runner::base::units::{Bytes, Count, duration};
use crate::runner::os::interrupt;

const BRIEF_SECONDS: f64 = 0.1;

/// A remark on some candidates, with lines of their output to quote.
pub struct Note {
    pub text: String,
    pub quoted: Vec<String>,
}

pub fn method(comparison: &Comparison) -> String {
    method_for(comparison.speed(), comparison)
}

/// The same, where `goal` decides.
pub fn method_for(goal: Figure, comparison: &Comparison) -> String {
    let rounds = comparison.rounds();
    let plural = if rounds == 1 { "" } else { "s" };
    let mut text = format!("{} shuffled round{plural}", Count(rounds as u64));
    if interrupt::exit_status().is_some() {
        text += " before the interruption";
    }
    if comparison.comparisons() > 1 {
        text += &format!("; intervals corrected for {} comparisons", comparison.comparisons());
    }
    if let Figure::Metric(_, metric) = goal {
        text += &format!("; judged by {}, where {} is better", metric.name, metric.direction());
    } else if let Figure::Memory(level) = goal {
        text += &format!("; judged by {} memory", level.name());
    }
    let samples = comparison.candidates.iter().flat_map(|candidate| &candidate.samples);
    if let Some(bytes @ 1..) = samples.map(|sample| sample.warmed_bytes).max() {
        text += &format!("; {} of memory warmed before each run", Bytes(bytes));
    }
    text + "."
}

/// All that a reader must know about one candidate's figures, apart from a failure.
pub fn remarks(candidate: &Candidate) -> Vec<String> {
    let proof = candidate.proof.remark.as_ref().map(|remark| match candidate.proof.active {
        true => format!("in use, but {remark}"),
        false => format!("no proof that it was in use: {remark}"),
    });
    let output = (candidate.output == OutputMatch::Differs)
        .then(|| "it changed the output or the exit status, so it cannot win".to_owned());
    let failed_runs = candidate.samples.iter().filter(|sample| sample.exit_code != 0).count();
    let ignored =
        (failed_runs > 0).then(|| format!("{failed_runs} of its timed runs failed (ignored)"));
    let caveat = candidate.allocator.caveat().map(str::to_owned);
    let warnings = candidate.prepared.warnings.iter().cloned();
    [caveat, proof, output, ignored].into_iter().flatten().chain(warnings).collect()
}

/// Candidates with the same remark share a note.
pub fn notes(comparison: &Comparison) -> Vec<Note> {
    let mut shared: Vec<(String, Vec<String>, Vec<&str>)> = Vec::new();
    for candidate in comparison.candidates {
        let failure =
            candidate.failure.iter().map(|one| (one.reason.clone(), one.last_output.clone()));
        for (text, quoted) in
            remarks(candidate).into_iter().map(|text| (text, Vec::new())).chain(failure)
        {
            match shared.iter_mut().find(|note| note.0 == text && note.1 == quoted) {
                Some((_, _, names)) => names.push(&candidate.name),
                None => shared.push((text, quoted, vec![&candidate.name])),
            }
        }
    }
    let named = shared.into_iter().map(|(text, quoted, names)| Note {
        text: format!("{}: {text}.", names.join(", ")),
        quoted,
    });
    named.chain(general_notes(comparison).map(|text| Note { text, quoted: Vec::new() })).collect()
}

fn general_notes(comparison: &Comparison) -> impl Iterator<Item = String> {
    let varies =
        comparison.candidates.iter().any(|candidate| candidate.output == OutputMatch::Varies);
    let varies = (varies && comparison.metrics.is_empty())
        .then(|| "The output varies from run to run anyway, so it could not be compared.".into());
    let needed = rounds_for_ranks(comparison.comparisons());
    let few = (comparison.comparisons() > 0 && (1..needed).contains(&comparison.rounds()))
        .then(|| format!("With fewer than {needed} rounds the intervals are rough."));
    let cold = comparison.candidates.iter().find_map(|candidate| {
let [low, high] = warming::erratic_system_time(&candidate.samples)?.map(duration);
Some(format!("The system time of {} went from {low} to {high} for the same page faults. On a virtual machine that points to cold memory: try --warm-memory.", candidate.name))
});
    let is_brief = |one: &Candidate| {
        one.median(|sample| sample.seconds).is_some_and(|time| time < BRIEF_SECONDS)
    };
    let is_sampled =
        |one: &Candidate| one.tree_memory().is_some() || !comparison.busiest_programs().is_empty();
    let brief =
        comparison.candidates.iter().filter(|one| is_brief(one)).any(is_sampled).then(|| {
            "Runs this brief get few samples, so PSS and the figures by program can be too low."
                .into()
        });
    [varies, few, brief, cold].into_iter().flatten()
}

pub fn times(ratio: Option<Ratio>) -> String {
    ratio.map(|ratio| format!("{}x", factor(ratio.estimate))).unwrap_or_default()
}

pub fn interval(ratio: Option<Ratio>) -> String {
    let bounds = ratio.and_then(|ratio| ratio.low.zip(ratio.high));
    bounds.map(|(low, high)| format!("{}-{}", factor(low), factor(high))).unwrap_or_default()
}

fn factor(value: f64) -> String {
    match value {
        // A bound that decides a verdict must not look like 1.
        _ if value != 1.0 && (value - 1.0).abs() < 0.005 => format!("{value:.3}"),
        ..100.0 => format!("{value:.2}"),
        ..1e5 => format!("{value:.0}"),
        _ => format!("{value:.0e}"),
    }
}
