//! hyperfine's CSV, with our columns after its own.

use anyhow::Result;

use super::json;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::figure::{Figure, Level};

pub fn render(comparison: &Comparison) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(row(comparison, 0)?.iter().map(|(heading, _)| heading))?;
    for index in comparison.indices() {
        writer.write_record(row(comparison, index)?.iter().map(|(_, cell)| cell))?;
    }
    Ok(writer.into_inner()?)
}

/// Each cell with its heading.
fn row(comparison: &Comparison, index: usize) -> Result<Vec<(String, String)>> {
    let (candidate, entry) = (&comparison.candidates[index], json::entry(comparison, index));
    let speedup = comparison.speedups[index];
    let verdict = serde_json::to_value(comparison.verdict(index))?;
    let hyperfine = [
        ("command", text(entry.command)),
        ("mean", plain(entry.mean)),
        ("stddev", plain(entry.stddev.or(entry.mean.and(Some(0.0))))),
        ("median", plain(entry.median)),
        ("user", plain(entry.user)),
        ("system", plain(entry.system)),
        ("min", plain(entry.min)),
        ("max", plain(entry.max)),
    ];
    let parameters = candidate.task.parameters.0.iter();
    let parameters = parameters.map(|(name, value)| (format!("parameter_{name}"), text(value)));
    let ours = [
        ("allocator", text(&candidate.allocator.name)),
        ("active", candidate.proof.active.to_string()),
        ("output_matches", plain(candidate.output.matches())),
        ("speedup", plain(speedup.map(|ratio| ratio.estimate))),
        ("speedup_low", plain(speedup.and_then(|ratio| ratio.low))),
        ("speedup_high", plain(speedup.and_then(|ratio| ratio.high))),
        ("verdict", plain(verdict.as_str())),
        ("peak_memory_byte", plain(candidate.peak_memory())),
        ("label", plain(candidate.allocator.caveat())),
        ("failure", text(&plain(candidate.failure.as_ref()))),
    ];
    let metrics = comparison.metrics.iter().enumerate().map(|(position, metric)| {
        (
            format!("metric_{}", metric.name),
            plain(candidate.median(|sample| sample.metrics[position])),
        )
    });
    let level =
        |level| plain(comparison.median(Figure::Memory(level), index).map(|bytes| bytes as u64));
    let memory = [
        (
            "memory_verdict",
            plain(comparison.verdict_key(Figure::Memory(comparison.memory_level()), index)),
        ),
        ("steady_memory_byte", level(Level::Steady)),
        ("settled_memory_byte", level(Level::Settled)),
        ("variables", text(&candidate.allocator.assignments())),
    ];
    let owned = |(heading, cell): (&str, String)| (heading.to_owned(), cell);
    Ok(hyperfine
        .map(owned)
        .into_iter()
        .chain(parameters)
        .chain(ours.map(owned))
        .chain(metrics)
        .chain(memory.map(owned))
        .collect())
}

fn plain(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// An apostrophe keeps a spreadsheet from taking text for a formula.
fn text(value: &str) -> String {
    let is_formula =
        value.trim_start().starts_with(['=', '+', '-', '@']) || value.starts_with(['\t', '\r']);
    let is_number = value.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{value}") } else { value.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay() {
        let cells = ["=1+1", " @a", "-O2", "-5", "a=b"].map(text);
        assert_eq!(cells, ["'=1+1", "' @a", "'-O2", "-5", "a=b"]);
    }
}
