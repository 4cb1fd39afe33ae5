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
        let (text, command) = match winner_on_other_grounds(comparison) {
            Some((index, text)) => (text, Some(comparison.candidates[index].command_line())),
            None => (without_winner(comparison), None),
        };
        return Conclusion { other_findings, text, command };
    };
    let mut text = advantage(comparison, winner);
    let close = comparison.close_to(winner);
    if !close.is_empty() {
        let names: Vec<_> =
            close.iter().map(|&other| comparison.candidates[other].full_name()).collect();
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
    let text = format!(
        "{} won: {} {quality} {} ({}), with {}.",
        candidate.full_name(),
        times(speedup),
        reference.full_name(),
        interval(speedup),
        memory_change(comparison, comparison.memory_level(), winner),
    );
    text + &cautions(comparison, winner)
}

/// What else a reader must know before choosing `winner`.
fn cautions(comparison: &Comparison, winner: usize) -> String {
    let (candidate, mut text) = (&comparison.candidates[winner], String::new());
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

/// Where nobody is faster: who does best in memory or in a further metric, and at what cost.
fn winner_on_other_grounds(comparison: &Comparison) -> Option<(usize, String)> {
    let levels = [comparison.memory_level()].into_iter().chain(Level::ALL).map(Figure::Memory);
    let mut figures = levels.chain(comparison.further_metrics().map(|(figure, _)| figure));
    let is_slower = |index| comparison.verdict(index) == Some(Verdict::Slower);
    let (figure, index) = figures.find_map(|figure| {
        let at_no_cost = comparison.best_among(figure, |index| !is_slower(index));
        Some((figure, at_no_cost.or(comparison.best_in(figure))?))
    })?;
    let [name, reference] = [index, 0].map(|one| comparison.candidates[one].full_name());
    let (ground, gain) = match figure {
        Figure::Memory(level) => ("memory", memory_change(comparison, level, index)),
        Figure::Metric(_, metric) => {
            let gain = times(comparison.gain(figure, index, 0));
            let memory = memory_change(comparison, comparison.memory_level(), index);
            (&*metric.name, format!("{gain} as good, with {memory}"))
        }
        _ => return None,
    };
    let (speedup, speed) = (comparison.speedups[index], speed_name(comparison));
    let cost = format!("{}, {}", times(speedup), interval(speedup));
    let mut text = match is_slower(index) {
        true => format!(
            "It is a trade: {reference} is better in {speed}, and {name} ({cost}) in {ground}: {gain}."
        ),
        false => format!(
            "{name} won on {ground}: {gain}, and no clear difference from {reference} in {speed} ({cost})."
        ),
    };
    text += &cautions(comparison, index);
    Some((index, text + if is_slower(index) { " To make that trade:" } else { " To use it:" }))
}

fn speed_name<'a>(comparison: &Comparison<'a>) -> &'a str {
    comparison.metrics.first().map_or("speed", |metric| &metric.name)
}

fn without_winner(comparison: &Comparison) -> String {
    let reference = &comparison.candidates[0].full_name();
    let memory = Figure::Memory(comparison.memory_level());
    let needs_more = |index| comparison.verdict_on(memory, index) == Some(Verdict::Slower);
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
    } else if comparison.contenders().all(needs_more) {
        let speed = speed_name(comparison);
        format!(
            "No clear difference in {speed}, and {reference} needs the least memory: keep it as it is."
        )
    } else {
        let speed = speed_name(comparison);
        format!(
            "No clear difference: nothing beat {reference} by more than the noise, in {speed} or in memory."
        )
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
    let reference = &comparison.candidates[0].full_name();
    let chosen =
        comparison.winner().or(winner_on_other_grounds(comparison).map(|(index, _)| index));
    let (mut sentences, mut won_by_reference, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for level in Level::ALL {
        let figure = Figure::Memory(level);
        let verdicts: Vec<_> =
            comparison.contenders().filter_map(|one| comparison.verdict_on(figure, one)).collect();
        match comparison.best_in(figure) {
            Some(best) if comparison.is_server() || Some(best) != chosen => {
                let (name, change) = (
                    comparison.candidates[best].full_name(),
                    memory_change(comparison, level, best),
                );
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
