//! The summary's lines on resident memory.

use super::callers::{self, Caller};
use super::resident::{MappingSite, Part, Reading, Trend, heap_title};
use super::{Amount, Code, Ending, Figures, Process, Profile, Site, heap_tools};
use crate::runner::base::output::{clipped, printable, wrapping};
use crate::runner::base::units::{Bytes, Count};

const MAPPERS: usize = 3;
/// An interpreter's code and data can take this much.
const LEAST_EXCESS_BYTES: u64 = 32 << 20;
/// Start-up code maps less than this in most programs.
const LEAST_MAPPED_BYTES: u64 = 1 << 20;

pub fn lines(profile: &Profile, columns: usize) -> Vec<String> {
    let foremost = Trend::foremost(profile);
    let largest = || profile.processes.iter().max_by_key(|process| process.peak_bytes);
    let Some(process) = foremost.as_ref().map(|(process, _)| *process).or_else(largest) else {
        return Vec::new();
    };
    let mut lines = match &foremost {
        Some((_, trend)) => split(profile, process, trend, columns),
        None => Vec::from_iter(heap_title(process).map(|heap| format!("It ran on {heap}."))),
    };
    lines.extend(mapper_lines(&profile.code, &process.mappings, columns));
    let is_tree = profile.processes.iter().filter(|it| !it.resident.is_empty()).count() > 1;
    let whole = profile.pss_bytes().filter(|_| is_tree && !profile.lacks_pss());
    lines.extend(
        whole.map(|bytes| format!("All processes: {} {}", Bytes(bytes), profile.pss_title())),
    );
    lines
}

/// Where the rest is, if the heap's peak is far below the resident one.
pub fn beyond_the_heap(profile: &Profile) -> Option<String> {
    let readings = profile
        .processes
        .iter()
        .flat_map(|it| it.resident.iter().map(move |reading| (it, reading)));
    let (process, peak) = readings.max_by_key(|(_, reading)| reading.total())?;
    let excess = peak.total().checked_sub(process.peak_bytes)?;
    let (part, bytes) = Reading { live_bytes: 0, ..*peak }.largest_gain(&Reading::default());
    (excess > LEAST_EXCESS_BYTES.max(process.peak_bytes / 2)).then(|| {
        format!(
            "Resident memory peaked at {}, with {} in {}",
            Bytes(peak.total()),
            Bytes(bytes),
            part.title()
        )
    })
}

fn split(profile: &Profile, process: &Process, trend: &Trend, columns: usize) -> Vec<String> {
    let Trend { last, at_peak, sentence, .. } = trend;
    let whose = whose(profile, process);
    let when = if process.ending == Ending::Running { "now" } else { "at the end" };
    let peak = at_peak.map(|it| format!("{} at the peak, ", Bytes(it.total()))).unwrap_or_default();
    let title = format!("\nResident memory{whose}: {peak}{} {when}", Bytes(last.total()));
    let row = |part: &Part| {
        let shown = at_peak.iter().chain([last]);
        let cells = shown.map(|reading| format!("{:>11}", Bytes(part.of(reading)).to_string()));
        format!("{}  {}", cells.collect::<String>(), part.title())
    };
    let wrapped = wrap(sentence, columns);
    let rows = Part::ALL.iter().map(row).chain(wrapped);
    std::iter::once(title).chain(rows).collect()
}

/// Commands stay whole, so that they can be copied.
fn wrap(text: &str, columns: usize) -> Vec<String> {
    let pieces = printable(text)
        .split('`')
        .zip([" ", "\u{a0}"].iter().cycle())
        .map(|(piece, space)| piece.replace(' ', space))
        .collect::<Vec<_>>();
    let options = wrapping(columns).break_words(false);
    textwrap::wrap(&pieces.join("`"), options)
        .iter()
        .map(|line| line.replace('\u{a0}', " "))
        .collect()
}

/// Each process that is running in a snapshot, with its readings then and in a later one.
pub fn lasting<'a>(
    profile: &'a Profile,
    base: &'a Profile,
) -> impl Iterator<Item = [(&'a Process, &'a Reading); 2]> {
    base.processes.iter().filter(|it| it.ending == Ending::Running).filter_map(|earlier| {
        let later = profile.processes.iter().rfind(|it| it.pid == earlier.pid)?;
        (later.ending == Ending::Running || !profile.is_running()).then_some(())?;
        Some([(earlier, earlier.resident.last()?), (later, later.resident.last()?)])
    })
}

/// How resident memory has changed in the process where it has grown most.
pub fn change_lines(profile: &Profile, base: &Profile, columns: usize) -> Option<Vec<String>> {
    let growth = |[(_, before), (_, now)]: &[(_, &Reading); 2]| {
        (now.total().saturating_sub(before.total()), now.total())
    };
    let [(earlier, before), (process, &last)] = lasting(profile, base).max_by_key(growth)?;
    let figures = |before: u64, now: u64| {
        let sign = if now < before {
            "-"
        } else if now > before {
            "+"
        } else {
            ""
        };
        let change = format!("{sign}{}", Bytes(now.abs_diff(before)));
        format!("{:>11} {:>11} {change:>11}  ", Bytes(before).to_string(), Bytes(now).to_string())
    };
    let mut lines = vec![format!("\nResident memory{}", whose(profile, process))];
    let part = |part: Part| figures(part.of(before), part.of(&last)) + part.title();
    lines.extend(Part::ALL.map(part));

    let resident = |it: &MappingSite| it.resident_bytes.unwrap_or(it.mapped_bytes);
    let old = gather(&base.code, &earlier.mappings, resident);
    let held_before = |row: &Mapper| {
        old.iter().find(|it| it.caller.call == row.caller.call).map_or(0, |it| it.bytes)
    };
    let rows = gather(&profile.code, &process.mappings, resident);
    let grown = callers::heaviest(&rows, MAPPERS, |row| {
        row.bytes.saturating_sub(held_before(row)).saturating_sub(LEAST_MAPPED_BYTES) as f64
    });
    for row @ Mapper { bytes, caller, .. } in grown {
        let start = figures(held_before(row), *bytes) + "mapped by ";
        let place = format!("{} {}", caller.call.location(), caller.label(columns));
        lines.push(clipped(&(start + place.trim_start()), columns));
    }
    let (most, gain) = last.largest_gain(before);
    let advice = heap_tools::advice(process)
        .filter(|_| most == Part::Mappings && gain > 4 * LEAST_MAPPED_BYTES);
    lines.extend(advice.into_iter().flat_map(|advice| wrap(&advice, columns)));
    Some(lines)
}

fn whose(profile: &Profile, process: &Process) -> String {
    let pid = (profile.processes.len() > 1).then(|| format!(" of {}", process.title()));
    let heap = heap_title(process).map(|heap| format!(", on {heap}"));
    pid.into_iter().chain(heap).collect()
}

fn mapper_lines(code: &Code, mappings: &[MappingSite], columns: usize) -> Vec<String> {
    let (title, rows) = mappers(code, mappings, MAPPERS);
    let width = rows.iter().map(|row| row.caller.call.location().len()).max().unwrap_or(0);
    let line = |Mapper { bytes, calls, caller }: &Mapper| {
        let calls = format!("{} call{}", Count(*calls), if *calls == 1 { "" } else { "s" });
        let mut line = format!("{:>11} {calls:>13}  ", Bytes(*bytes).to_string());
        if width > 0 {
            line += &format!("{:width$}  ", printable(&caller.call.location()));
        }
        let label = caller.label(columns.saturating_sub(line.len()).max(20));
        line + &label
    };
    (!rows.is_empty()).then_some(title).into_iter().chain(rows.iter().map(line)).collect()
}

/// A line of code that maps memory.
pub struct Mapper<'a> {
    pub bytes: u64,
    pub calls: u64,
    pub caller: Caller<'a>,
}

/// A title, and the largest.
pub fn mappers<'a>(
    code: &'a Code,
    mappings: &[MappingSite],
    limit: usize,
) -> (String, Vec<Mapper<'a>>) {
    let is_measured = mappings.iter().any(|it| it.resident_bytes.is_some());
    let most = |it: &MappingSite| it.resident_bytes.max(it.resident_bytes_at_peak);
    let mut rows = gather(code, mappings, |it| most(it).unwrap_or(it.mapped_bytes));
    rows.retain(|row| row.bytes >= LEAST_MAPPED_BYTES);
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    rows.truncate(limit);
    let what = if is_measured { "the most bytes seen resident" } else { "bytes still mapped" };
    (format!("Own mappings (mmap, brk) by {what}"), rows)
}

/// Mappings are gathered like blocks, with their bytes as the live ones.
fn gather<'a>(
    code: &'a Code,
    mappings: &[MappingSite],
    bytes: impl Fn(&MappingSite) -> u64,
) -> Vec<Mapper<'a>> {
    let site = |it: &MappingSite| {
        let live = Amount { count: it.calls as f64, bytes: bytes(it) as f64, ..Amount::default() };
        Site { stack: it.stack, figures: Figures { live, ..Figures::default() }, ..Site::default() }
    };
    let sites: Vec<_> = mappings.iter().map(site).collect();
    let mapper = |caller: Caller<'a>| {
        let Amount { count, bytes, .. } = caller.figures.live;
        Mapper { bytes: bytes as u64, calls: count as u64, caller }
    };
    callers::gather_lines(code, sites.iter()).into_iter().map(mapper).collect()
}
