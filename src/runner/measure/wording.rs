//! What a comparison found, in sentences that every output shares.

use super::candidate::{Candidate, OutputMatch};
use super::comparison::{Comparison, Verdict};
use super::statistics::{Ratio, rounds_for_ranks};
use crate::runner::base::units::{Bytes, Count};
use crate::runner::os::interrupt;

/// A remark on some candidates, with lines of their output to quote.
pub struct Note {
    pub text: String,
    pub quoted: Vec<String>,
}

pub struct Conclusion {
    pub text: String,
    /// The command line that uses the winner.
    pub command: Option<String>,
}

pub fn method(comparison: &Comparison) -> String {
    let rounds = comparison.rounds();
    let plural = if rounds == 1 { "" } else { "s" };
    let mut text = format!("{} shuffled round{plural}", Count(rounds as u64));
    if interrupt::exit_status().is_some() {
        text += " before the interruption";
    }
    if comparison.comparisons() > 1 {
        text += &format!("; intervals corrected for {} comparisons", comparison.comparisons());
    }
    if let Some(metric) = comparison.metrics.first() {
        text += &format!("; judged by {}, where {} is better", metric.name, metric.direction());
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
    [varies, few].into_iter().flatten()
}

pub fn conclusion(comparison: &Comparison) -> Conclusion {
    let Some(winner) = comparison.winner() else {
        return Conclusion { text: without_winner(comparison), command: None };
    };
    let mut text = advantage(comparison, winner);
    let close = comparison.close_to(winner);
    if !close.is_empty() {
        let names: Vec<_> =
            close.iter().map(|&other| &*comparison.candidates[other].name).collect();
        text += &format!(" It is not clearly ahead of {}.", names.join(", "));
    }
    Conclusion {
        text: text + " To use it:",
        command: Some(comparison.candidates[winner].command_line()),
    }
}

/// By how much `winner` beat the reference, and what that costs in memory.
pub fn advantage(comparison: &Comparison, winner: usize) -> String {
    let (candidate, reference) = (&comparison.candidates[winner], &comparison.candidates[0]);
    let speedup = comparison.speedups[winner];
    let quality = match comparison.metrics.first() {
        Some(metric) => format!("as good in {} as", metric.name),
        None => "as fast as".into(),
    };
    let mut text = format!(
        "{} won: {} {quality} {} ({}), with {}.",
        candidate.name,
        times(speedup),
        reference.name,
        interval(speedup),
        memory_cost(candidate.peak_memory().unwrap_or(0), reference.peak_memory().unwrap_or(0)),
    );
    if candidate.output == OutputMatch::OtherCommand {
        text += " Its output differs.";
    }
    text.extend(candidate.allocator.caveat().map(|caveat| format!(" {caveat}.")));
    text
}

fn without_winner(comparison: &Comparison) -> String {
    let reference = &comparison.candidates[0].name;
    let verdicts: Vec<_> = comparison.contenders().map(|index| comparison.verdict(index)).collect();
    if comparison.rounds() == 0 {
        "No round was completed.".into()
    } else if verdicts.is_empty() {
        format!("No verdict: no candidate could be compared with {reference}.")
    } else if verdicts.iter().all(|&verdict| verdict == Some(Verdict::Slower)) {
        let memory = Bytes(comparison.candidates[0].peak_memory().unwrap_or(0));
        format!("{reference} won, with {memory} of memory: keep it as it is.")
    } else {
        format!("No clear difference: nothing beat {reference} by more than the noise.")
    }
}

fn memory_cost(own: u64, reference: u64) -> String {
    let ratio = own as f64 / reference.max(1) as f64;
    let change = match (ratio - 1.0) * 100.0 {
        percent if percent.abs() < 1.0 => "the same memory".into(),
        percent if percent >= 100.0 => format!("{ratio:.1} times the memory"),
        percent => {
            format!("{:.0}% {} memory", percent.abs(), if percent > 0.0 { "more" } else { "less" })
        }
    };
    format!("{change} ({} against {})", Bytes(own), Bytes(reference))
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

/// A metric's value, to about four digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 0.001..1000.0 => format!("{value:.*}", (3.0 - size.log10().floor()) as usize),
        1000.0..1e9 => format!("{value:.0}"),
        _ => format!("{value:.2e}"),
    }
}
