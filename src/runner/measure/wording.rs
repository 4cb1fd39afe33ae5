//! What a comparison found, in sentences that every output shares.

use super::candidate::{Candidate, OutputMatch};
use super::comparison::Comparison;
use super::figure::Figure;
use super::statistics::{Ratio, rounds_for_ranks};
use super::warming;
use super::workload::Output;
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
pub fn remarks(comparison: &Comparison, index: usize) -> Vec<String> {
    let (candidate, reference) = (&comparison.candidates[index], &comparison.candidates[0]);
    let settings = candidate.unnamed_variables().map(|variables| format!("runs with {variables}"));
    let background = candidate.leaves_work().then(|| {
        "it left work running in the background, which no figure counts, so there is no verdict. End the command with wait; under sh, write >FILE 2>&1 for &>FILE".to_owned()
    });
    let ending = comparison.ends_differently(index).then(|| {
        let (own, other) = (statuses(candidate), statuses(reference));
        format!("it ended with {own}, and {} with {other}, so there is no verdict", reference.name)
    });
    let doubts = comparison.metrics.iter().enumerate().filter(|&(place, metric)| {
        comparison.is_base_in_doubt(Figure::Metric(place, metric), index)
    });
    let doubts = doubts.map(|(_, metric)| {
        format!("no verdict on {}, since it depends on whether KB, MB and GB count in powers of 1000 or 1024. Have the command print one unit throughout", metric.name)
    });
    let proof = candidate.proof.remark.as_ref().map(|remark| match candidate.proof.active {
        true => format!("in use, but {remark}"),
        false => format!("no proof that it was in use: {remark}"),
    });
    let output = (candidate.output == OutputMatch::Differs)
        .then(|| "it changed the output or the exit status, so it cannot win".to_owned());
    let failed_runs = candidate.samples.iter().filter(|sample| sample.exit_code != 0).count();
    let ignored = (failed_runs > 0 && ending.is_none())
        .then(|| format!("{failed_runs} of its timed runs failed (ignored)"));
    let caveat = candidate.allocator.caveat().map(str::to_owned);
    let warnings = candidate.prepared.warnings.iter().cloned();
    let own = [caveat, settings, proof, output, background, ending, ignored];
    own.into_iter().flatten().chain(doubts).chain(warnings).collect()
}

/// `status 2`, or `status 0 in 4 of 6 runs and status 2 in 2 of 6 runs`.
fn statuses(candidate: &Candidate) -> String {
    let all = candidate.statuses();
    let each = all.chunk_by(PartialEq::eq).map(|same| match same.len() == all.len() {
        true => format!("status {}", same[0]),
        false => format!("status {} in {} of {} runs", same[0], same.len(), all.len()),
    });
    each.collect::<Vec<_>>().join(" and ")
}

/// Candidates with the same remark share a note.
pub fn notes(comparison: &Comparison) -> Vec<Note> {
    let mut shared: Vec<(String, Vec<String>, Vec<&str>)> = Vec::new();
    for (index, candidate) in comparison.candidates.iter().enumerate() {
        let failure =
            candidate.failure.iter().map(|one| (one.reason.clone(), one.last_output.clone()));
        for (text, quoted) in
            remarks(comparison, index).into_iter().map(|text| (text, Vec::new())).chain(failure)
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
        Some(format!(
            "The system time of {} went from {low} to {high} for the same page faults. \
             On a virtual machine that points to cold memory: try --warm-memory.",
            candidate.name
        ))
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
    let is_discarded = comparison.candidates.iter().any(|one| one.task.output == Output::Null);
    let discarded = (is_discarded && comparison.metrics.is_empty()).then(|| {
        "Timed runs wrote to /dev/null, where grep, tar and others skip work that was checked."
            .into()
    });
    [varies, discarded, few, brief, cold].into_iter().flatten()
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
