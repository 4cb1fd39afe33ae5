//! The summary that `--stats` prints.

use std::cmp::Reverse;

use super::{Counters, ProcessStats, Snapshot};
use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::session::{HeapState, SIZE_CLASSES, class_limit, thread_summary};
use crate::protocol::settings::{Settings, ZONE_MODEL_LABEL, ZoneModel};
use crate::runner::base::output::{clipped, printable, wrapping};
use crate::runner::base::units::{Bytes, Count};
use crate::runner::boost::Note;

const LISTED_PROCESSES: usize = 5;
const HISTOGRAM_ROWS: usize = 10;
const BAR_COLUMNS: u128 = 30;

/// `peak_resident_bytes` is the kernel's figure for the largest process, if it has one.
pub fn render(
    snapshot: &Snapshot,
    peak_resident_bytes: Option<u64>,
    settings: &Settings,
    notes: &[Note],
) -> String {
    let Some(first) = snapshot.processes.first() else {
        return notes.iter().map(|note| format!("mishim: {note}\n")).collect();
    };
    let (processes, total) = (snapshot.processes.as_slice(), snapshot.total());
    let largest = if processes.len() > 1 { " in the largest process" } else { "" };
    let mut rows: Vec<_> = heaps(processes).into_iter().map(|text| ("heap", text)).collect();
    rows.extend(zone_model(processes, settings).into_iter().map(|text| ("zone model", text)));
    rows.extend([
        ("allocations", Count(total.allocations).to_string()),
        ("reallocations", Count(total.reallocations).to_string()),
        ("frees", Count(total.frees).to_string()),
        ("bytes requested", Bytes(total.bytes_requested).to_string()),
        ("live bytes", format!("{} at the end", Bytes(total.live_bytes))),
        ("peak live bytes", format!("{}{largest}", Bytes(total.peak_live_bytes))),
    ]);
    if cfg!(target_os = "linux") && processes.iter().any(|process| process.used_mimalloc) {
        rows.push((
            "free bytes",
            format!("{} still resident at the end", Bytes(total.free_resident_bytes)),
        ));
        rows.push((
            "returned bytes",
            format!("{} given back to the kernel", Bytes(total.returned_bytes)),
        ));
        let ran =
            tallied(processes, |process| process.ran_thread.then(|| thread_summary(true).into()));
        rows.push((
            "thread",
            ran.into_iter().next().unwrap_or_else(|| thread_summary(false).into()),
        ));
    }
    let peak = processes
        .iter()
        .map(|process| process.peak_resident_bytes)
        .fold(peak_resident_bytes, Option::max);
    rows.push((
        "peak memory",
        peak.map_or("not seen".into(), |peak| format!("{} resident{largest}", Bytes(peak))),
    ));
    rows.push(("huge pages", huge_pages(processes)));
    for boost in settings.boosts.iter() {
        let noted =
            notes.iter().filter(|note| note.boost == boost).map(|note| printable(&note.text));
        rows.extend(
            boost_results(boost, processes)
                .into_iter()
                .chain(noted)
                .map(|text| (boost.name(), text)),
        );
    }

    let mut text = format!("mishim: {}\n", clipped(&first.command, 72));
    let mut previous = "";
    for (label, value) in rows {
        let shown = if std::mem::replace(&mut previous, label) == label { "" } else { label };
        let lines = textwrap::wrap(&value, wrapping(61).break_words(false));
        text += &format!("  {shown:<17}{}\n", lines.join(&format!("\n{:19}", "")));
    }
    text + &histogram(&total) + &busiest(processes)
}

/// Each distinct description, the commonest first, with how many processes it fits.
fn tallied(
    processes: &[ProcessStats],
    describe: impl Fn(&ProcessStats) -> Option<String>,
) -> Vec<String> {
    let mut groups: Vec<(String, u64)> = Vec::new();
    for description in processes.iter().filter_map(describe) {
        match groups.iter_mut().find(|(known, _)| *known == description) {
            Some((_, count)) => *count += 1,
            None => groups.push((description, 1)),
        }
    }
    groups.sort_by_key(|&(_, count)| Reverse(count));
    let share = |(text, count)| match processes.len() {
        1 => text,
        all => format!("{text} ({} of {} processes)", Count(count), Count(all as u64)),
    };
    groups.into_iter().map(share).collect()
}

fn heaps(processes: &[ProcessStats]) -> Vec<String> {
    tallied(processes, |process| {
        Some(match process.heap {
            HeapState::Mimalloc => "mimalloc".into(),
            _ if process.bypasses_shim() => "the program's own; the shim never took effect".into(),
            state if process.used_mimalloc => {
                format!("mimalloc, then system, because {}", state.reason())
            }
            state => format!("system, because {}", state.reason()),
        })
    })
}

fn zone_model(processes: &[ProcessStats], settings: &Settings) -> Vec<String> {
    let mut routes = tallied(processes, |process| Some(process.zone_model?.name().into()));
    if routes.is_empty() && settings.zone_model != ZoneModel::Off {
        routes.push("unused, since no block of mimalloc's was freed".into());
    }
    routes.extend((!routes.is_empty()).then(|| ZONE_MODEL_LABEL.into()));
    routes
}

fn huge_pages(processes: &[ProcessStats]) -> String {
    let Some(largest) = processes.iter().filter_map(|process| process.residency).max() else {
        return "not seen".into();
    };
    let percent = u128::from(largest.huge_bytes) * 100 / u128::from(largest.anonymous_bytes.max(1));
    let whose = if processes.len() > 1 { " in the largest process" } else { "" };
    format!(
        "{} of {} private memory ({percent}%){whose}",
        Bytes(largest.huge_bytes),
        Bytes(largest.anonymous_bytes)
    )
}

fn boost_results(boost: Boost, processes: &[ProcessStats]) -> Vec<String> {
    let result_in = |process: &ProcessStats| {
        process.boosts.iter().copied().find(|result| result.boost == boost)
    };
    let results = || processes.iter().filter_map(result_in);
    let amount = results().fold(0u64, |sum, result| sum.saturating_add(result.amount));
    let private = Bytes(results().map(|result| result.private_bytes).max().unwrap_or(0));
    let achievement = match boost {
        Boost::DirectCalls => {
            format!("made {} calls direct, for {private} of private memory", Count(amount))
        }
        Boost::FaultAhead => format!("faulted in {} ahead of the heap", Bytes(amount)),
        Boost::RuntimeHeaps => {
            format!("put {} of memory on huge pages", Bytes(amount))
        }
        Boost::PgJson => "replaced the server's escape_json".into(),
        Boost::BuiltinPages => "applied".into(),
    };
    tallied(processes, |process| {
        result_in(process).map(|result| match result.outcome {
            Outcome::Applied => achievement.clone(),
            outcome => format!("skipped: {}", outcome.reason()),
        })
    })
}

/// The classes from the smallest in use, with the long tail of big sizes in the last row.
fn histogram(total: &Counters) -> String {
    let used: Vec<_> = (0..SIZE_CLASSES).filter(|&class| total.size_classes[class] > 0).collect();
    let name = |class| match (class_limit(class), class_limit(SIZE_CLASSES - 2)) {
        (Some(limit), _) => format!("up to {}", Bytes(limit)),
        (None, below) => format!("over {}", Bytes(below.unwrap_or(0))),
    };
    let mut rows: Vec<_> =
        used.iter().map(|&class| (name(class), total.size_classes[class])).collect();
    if rows.len() > HISTOGRAM_ROWS {
        let tail = rows
            .drain(HISTOGRAM_ROWS - 1..)
            .fold(0u64, |sum, (_, count)| sum.saturating_add(count));
        rows.push(("larger".into(), tail));
    }
    let Some(most) = rows.iter().map(|&(_, count)| count).max() else { return String::new() };
    let line = |(label, count): &(String, u64)| {
        let bar = "█".repeat((u128::from(*count) * BAR_COLUMNS / u128::from(most)) as usize);
        let percent = *count as f64 * 100.0 / total.allocations as f64;
        format!("  {label:<17}{:>13} {percent:>5.1}%  {bar}", Count(*count).to_string())
            .trim_end()
            .to_owned()
            + "\n"
    };
    format!("\n  {:<17}{:>13}\n", "size", "allocations")
        + &rows.iter().map(line).collect::<String>()
}

fn busiest(processes: &[ProcessStats]) -> String {
    if processes.len() < 2 {
        return String::new();
    }
    let mut sorted: Vec<_> = processes.iter().collect();
    sorted.sort_by_key(|process| Reverse(process.counters.allocations));
    let row = |pid: &str, allocations: &str, peak: &str, command: &str| {
        format!("  {pid:<8}{allocations:>13}{peak:>11}  {command}\n")
    };
    let mut text = "\n".to_owned() + &row("pid", "allocations", "peak live", "command");
    for process in sorted.iter().take(LISTED_PROCESSES) {
        let pid = process.pid.map_or("?".into(), |pid| pid.to_string());
        let Counters { allocations, peak_live_bytes, .. } = process.counters;
        text += &row(
            &pid,
            &Count(allocations).to_string(),
            &Bytes(peak_live_bytes).to_string(),
            &clipped(&process.command, 44),
        );
    }
    if let more @ 1.. = sorted.len().saturating_sub(LISTED_PROCESSES) {
        text += &format!("  and {} more; --stats-json lists them all\n", Count(more as u64));
    }
    text
}
