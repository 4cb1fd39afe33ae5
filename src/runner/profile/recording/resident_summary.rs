//! The summary's lines on resident memory.

use super::callers::{self, Caller};
use super::resident::{MappingSite, Part, Trend, heap_title};
use super::{Amount, Code, Ending, Figures, Process, Profile, Site};
use crate::runner::base::output::{clipped, printable, wrapping};
use crate::runner::base::units::{Bytes, Count};

const MAPPERS: usize = 3;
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
    lines
}

fn split(profile: &Profile, process: &Process, trend: &Trend, columns: usize) -> Vec<String> {
    let Trend { last, peak, sentence, .. } = trend;
    let whose = whose(profile, process);
    let when = if process.ending == Ending::Running { "now" } else { "at the end" };
    let shows_peak = trend.has_fallen;
    let at_peak = match shows_peak {
        true => format!("{} at the peak, ", Bytes(peak.total())),
        false => String::new(),
    };
    let title = format!("\nResident memory{whose}: {at_peak}{} {when}", Bytes(last.total()));
    let row = |part: &Part| {
        let shown = [peak, last].into_iter().skip(usize::from(!shows_peak));
        let cells = shown.map(|reading| format!("{:>11}", Bytes(part.of(reading)).to_string()));
        format!("{}  {}", cells.collect::<String>(), part.title())
    };
    let wrapped = textwrap::wrap(sentence, wrapping(columns));
    let rows = Part::ALL.iter().map(row).chain(wrapped.into_iter().map(Into::into));
    std::iter::once(title).chain(rows).collect()
}

/// How the foremost process's resident memory differs from that of its like in `base`.
pub fn change_lines(profile: &Profile, base: &Profile, columns: usize) -> Option<Vec<String>> {
    let (process, Trend { last, .. }) = Trend::foremost(profile)?;
    let alike = || base.processes.iter().filter(|it| it.command == process.command);
    let earlier = alike().rfind(|it| it.pid == process.pid).or_else(|| alike().next())?;
    let before = earlier.resident.last()?;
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
    Some(lines)
}

fn whose(profile: &Profile, process: &Process) -> String {
    let pid = (profile.processes.len() > 1).then(|| format!(" of pid {}", process.pid));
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
