//! The summary's lines on resident memory.

use super::callers::{self, Caller};
use super::resident::{MappingSite, Part, Trend, heap_title};
use super::{Amount, Code, Ending, Figures, Process, Profile, Site};
use crate::runner::base::output::{printable, wrapping};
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
    let whose = match profile.processes.len() {
        1 => String::new(),
        _ => format!(" of pid {}", process.pid),
    };
    let heap = heap_title(process).map(|heap| format!(", on {heap}")).unwrap_or_default();
    let when = if process.ending == Ending::Running { "now" } else { "at the end" };
    let shows_peak = peak.total() - last.total() > peak.total() / 10;
    let at_peak = match shows_peak {
        true => format!("{} at the peak, ", Bytes(peak.total())),
        false => String::new(),
    };
    let title = format!("\nResident memory{whose}{heap}: {at_peak}{} {when}", Bytes(last.total()));
    let row = |part: &Part| {
        let shown = [peak, last].into_iter().skip(usize::from(!shows_peak));
        let cells = shown.map(|reading| format!("{:>11}", Bytes(part.of(reading)).to_string()));
        format!("{}  {}", cells.collect::<String>(), part.title())
    };
    let wrapped = textwrap::wrap(sentence, wrapping(columns));
    let rows = Part::ALL.iter().map(row).chain(wrapped.into_iter().map(Into::into));
    std::iter::once(title).chain(rows).collect()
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

/// A title, and the largest. They are gathered like blocks, with their bytes as the live ones.
pub fn mappers<'a>(
    code: &'a Code,
    mappings: &[MappingSite],
    limit: usize,
) -> (String, Vec<Mapper<'a>>) {
    let is_measured = mappings.iter().any(|it| it.resident_bytes.is_some());
    let site = |it: &MappingSite| {
        let resident = it.resident_bytes.max(it.resident_bytes_at_peak).unwrap_or(0);
        let bytes = if is_measured { resident } else { it.mapped_bytes } as f64;
        let live = Amount { count: it.calls as f64, bytes, ..Amount::default() };
        Site { stack: it.stack, figures: Figures { live, ..Figures::default() }, ..Site::default() }
    };
    let sites: Vec<_> = mappings.iter().map(site).collect();
    let callers = callers::gather_lines(code, sites.iter());
    let rows =
        callers::heaviest(&callers, limit, |it| it.figures.live.bytes).into_iter().map(|it| {
            let Amount { count, bytes, .. } = it.figures.live;
            Mapper { bytes: bytes as u64, calls: count as u64, caller: it.clone() }
        });
    let what = if is_measured { "the most bytes seen resident" } else { "bytes still mapped" };
    let rows = rows.filter(|row| row.bytes >= LEAST_MAPPED_BYTES);
    (format!("Own mappings (mmap, brk) by {what}"), rows.collect())
}
