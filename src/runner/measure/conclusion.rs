//! The sentences that end a comparison: what won, at what cost, and how to use it.

use super::allocator::Heap;
use super::candidate::OutputMatch;
use super::comparison::{Comparison, Verdict};
use super::figure::{Figure, Level};
use super::wording::{interval, times};
use crate::runner::base::units::Bytes;

#[derive(Default)]
pub struct Conclusion {
    /// On memory and on single programs, whatever won.
    pub other_findings: Vec<String>,
    pub text: String,
    /// The command line that uses the winner.
    pub command: Option<String>,
}

pub fn conclusion(comparison: &Comparison) -> Conclusion {
    let other_findings =
        memory_finding(comparison).into_iter().chain(program_finding(comparison)).collect();
    let Some(winner) = comparison.winner() else {
        return Conclusion { other_findings, text: without_winner(comparison), command: None };
    };
    let mut text = advantage(comparison, winner);
    let close = comparison.close_to(winner);
    if !close.is_empty() {
        let names: Vec<_> =
            close.iter().map(|&other| &*comparison.candidates[other].name).collect();
        text += &format!(" It is not clearly ahead of {}.", names.join(", "));
    }
    Conclusion {
        other_findings,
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
        memory_change(comparison, comparison.memory_level(), winner),
    );
    for (figure, metric) in comparison.further_metrics() {
        if comparison.verdict_on(figure, winner) == Some(Verdict::Slower) {
            let gain = times(comparison.gain(figure, winner, 0));
            text += &format!(" It is worse in {} ({gain}).", metric.name);
        }
    }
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
        let memory = comparison.median(Figure::Memory(comparison.memory_level()), 0);
        let memory = Bytes(memory.unwrap_or(0.0) as u64);
        let name = memory_name(comparison, comparison.memory_level());
        format!("{reference} won, with {memory} of {name}: keep it as it is.")
    } else {
        format!("No clear difference: nothing beat {reference} by more than the noise.")
    }
}

/// `20% more memory (12 MiB against 10 MiB)`, of one candidate against the reference.
pub fn memory_change(comparison: &Comparison, level: Level, index: usize) -> String {
    let [own, reference] =
        [index, 0].map(|one| comparison.median(Figure::Memory(level), one).unwrap_or(0.0));
    let memory = memory_name(comparison, level);
    let ratio = own / reference.max(1.0);
    let change = match (ratio - 1.0) * 100.0 {
        percent if percent.abs() < 1.0 => format!("the same {memory}"),
        percent if percent >= 100.0 => format!("{ratio:.1} times the {memory}"),
        percent => format!(
            "{:.0}% {} {memory}",
            percent.abs(),
            if percent > 0.0 { "more" } else { "less" }
        ),
    };
    format!("{change} ({} against {})", Bytes(own as u64), Bytes(reference as u64))
}

fn memory_name(comparison: &Comparison, level: Level) -> String {
    if comparison.is_server() { format!("{} memory", level.name()) } else { "memory".into() }
}

/// Who needs the least. For a command, only if that is news.
fn memory_finding(comparison: &Comparison) -> Option<String> {
    let reference = &comparison.candidates[0].name;
    let (mut sentences, mut won_by_reference, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for level in Level::ALL {
        let figure = Figure::Memory(level);
        let verdicts: Vec<_> =
            comparison.contenders().filter_map(|one| comparison.verdict_on(figure, one)).collect();
        match comparison.best_in(figure) {
            Some(best) if comparison.is_server() || Some(best) != comparison.winner() => {
                let (name, change) =
                    (&comparison.candidates[best].name, memory_change(comparison, level, best));
                sentences.push(format!("{name} needs {change}."));
            }
            _ if verdicts.is_empty() || !comparison.is_server() => {}
            _ if verdicts.iter().all(|&verdict| verdict == Verdict::Slower) => {
                won_by_reference.push(level.name())
            }
            _ => open.push(level.name()),
        }
    }
    sentences.extend(
        listed(&won_by_reference, "and")
            .map(|levels| format!("{reference} needs the least {levels} memory.")),
    );
    sentences.extend(listed(&open, "or").map(|levels| {
        format!("No other candidate needs clearly less {levels} memory than {reference}.")
    }));
    (!sentences.is_empty()).then(|| format!("Memory: {}", sentences.join(" ")))
}

/// Which programs gained under the fastest of the shim's candidates.
fn program_finding(comparison: &Comparison) -> Option<String> {
    let candidates = comparison.candidates;
    let is_shim = |&index: &usize| {
        matches!(candidates[index].allocator.heap, Heap::Shim(_))
            && candidates[index].task == candidates[0].task
    };
    let estimate = |&index: &usize| comparison.speedups[index].map_or(0.0, |ratio| ratio.estimate);
    let shim = comparison
        .contenders()
        .filter(is_shim)
        .max_by(|a, b| estimate(a).total_cmp(&estimate(b)))?;
    let programs = comparison.busiest_programs();
    let with = |verdict| {
        let has_it =
            |name: &&str| comparison.verdict_on(Figure::Program(name), shim) == Some(verdict);
        programs.iter().copied().filter(has_it).collect::<Vec<_>>()
    };
    let (gained, lost) = (with(Verdict::Faster), with(Verdict::Slower));

    let text = match (listed(&gained, "and"), listed(&lost, "and")) {
        _ if programs.is_empty() => return None,
        (None, None) => "no program clearly gained or lost.".into(),
        (None, Some(losers)) => format!("{losers} lost, and no program clearly gained."),
        (Some(gainers), losers) => format!(
            "{gainers} gained{}. To leave the others on the system's allocator, add --only={}",
            losers.map(|losers| format!(", and {losers} lost")).unwrap_or_default(),
            shell_words::quote(&gained.join(","))
        ),
    };
    Some(format!("Programs: under {}, {text}", candidates[shim].name))
}

/// `a, b and c`. None without items.
fn listed(items: &[&str], conjunction: &str) -> Option<String> {
    Some(match items.split_last()? {
        (only, []) => (*only).into(),
        (last, others) => format!("{} {conjunction} {last}", others.join(", ")),
    })
}
