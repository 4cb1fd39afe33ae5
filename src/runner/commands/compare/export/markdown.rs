//! hyperfine's Markdown table, with our columns after its own and the notes below.

use super::json::{self, Entry};
use crate::runner::base::output::printable;
use crate::runner::base::units::Bytes;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::tables::{self, Table, TimeUnit};
use crate::runner::measure::{conclusion, wording};

pub fn render(comparison: &Comparison, unit: Option<TimeUnit>) -> String {
    let entries: Vec<_> =
        comparison.indices().map(|index| json::entry(comparison, index)).collect();
    let is_long = entries[0].mean.is_some_and(|mean| mean >= 1.0);
    let unit = unit.unwrap_or(if is_long { TimeUnit::Second } else { TimeUnit::Millisecond });
    let timed = entries.iter().filter(|entry| entry.mean.is_some());
    let fastest = timed.min_by(|a, b| a.mean.unwrap_or(0.0).total_cmp(&b.mean.unwrap_or(0.0)));

    let symbol = unit.symbol();
    let metrics: String =
        comparison.metrics.iter().map(|one| format!(" {} |", prose(&one.name))).collect();
    let mut document = format!(
        "| Command | Mean [{symbol}] | Min [{symbol}] | Max [{symbol}] | Relative \
         | Speed-up | 95% interval | Peak memory | Output | Verdict |{metrics}\n\
         |:---|---:|---:|---:|---:|---:|---:|---:|:---|:---|{}\n",
        "---:|".repeat(comparison.metrics.len())
    );
    for (index, entry) in entries.iter().enumerate() {
        let cells = [hyperfine_cells(entry, fastest, unit), our_cells(comparison, index)].concat();
        document += &format!("| {} |\n", cells.join(" | "));
    }
    document.extend(
        tables::tables(comparison, Some(unit)).iter().filter_map(|one| titled(comparison, one)),
    );
    document += &format!("\n{}\n", prose(&wording::method(comparison)));
    document
        .extend(wording::notes(comparison).iter().map(|note| format!("\n{}\n", prose(&note.text))));
    let conclusion = conclusion::conclusion(comparison);
    document.extend(conclusion.other_findings.iter().map(|text| format!("\n{}\n", prose(text))));
    let command = conclusion.command.map(|command| format!(" {}", code(&command)));
    document + &format!("\n{}{}\n", prose(&conclusion.text), command.unwrap_or_default())
}

/// None for the tables without a title, whose figures are in hyperfine's.
fn titled(comparison: &Comparison, Table { title, columns }: &Table) -> Option<String> {
    let headings: String =
        columns.iter().map(|column| format!(" {} |", prose_cell(&column.heading))).collect();
    let rule: String =
        columns.iter().map(|column| if column.is_text { ":---|" } else { "---:|" }).collect();
    let mut text =
        format!("\n{}:\n\n| Candidate |{headings}\n|:---|{rule}\n", prose(title.as_ref()?));
    for (index, candidate) in comparison.candidates.iter().enumerate() {
        let cells: String = columns
            .iter()
            .map(|column| format!(" {} |", prose_cell(&column.cells[index])))
            .collect();
        text += &format!("| {} |{cells}\n", code(&candidate.name).replace('|', "\\|"));
    }
    Some(text)
}

fn hyperfine_cells(entry: &Entry, fastest: Option<&Entry>, unit: TimeUnit) -> Vec<String> {
    let time =
        |seconds: Option<f64>| seconds.map(|seconds| unit.number(seconds)).unwrap_or_default();
    let deviation = entry.stddev.map(|seconds| format!(" ± {}", unit.number(seconds)));
    vec![
        code(entry.command).replace('|', "\\|"),
        time(entry.mean) + &deviation.unwrap_or_default(),
        time(entry.min),
        time(entry.max),
        fastest.and_then(|fastest| relative(entry, fastest)).unwrap_or_default(),
    ]
}

/// The mean over the fastest mean, with the two deviations propagated.
fn relative(entry: &Entry, fastest: &Entry) -> Option<String> {
    let ratio = entry.mean? / fastest.mean?;
    let spread = |entry: &Entry| Some(entry.stddev? / entry.mean?);
    Some(match spread(entry).zip(spread(fastest)).filter(|_| !std::ptr::eq(entry, fastest)) {
        Some((own, other)) => format!("{ratio:.2} ± {:.2}", ratio * own.hypot(other)),
        None => format!("{ratio:.2}"),
    })
}

fn our_cells(comparison: &Comparison, index: usize) -> Vec<String> {
    let candidate = &comparison.candidates[index];
    let speedup = comparison.judged_speedup(index);
    let caveat = candidate.allocator.caveat().map(|caveat| format!(" ({caveat})"));
    let metrics = (0..comparison.metrics.len()).map(|position| {
        let median = candidate.median(|sample| sample.metrics[position]);
        median
            .map(|value| prose_cell(&comparison.metrics[position].show(value)))
            .unwrap_or_default()
    });
    let cells = [
        wording::times(speedup),
        wording::interval(speedup),
        candidate.peak_memory().map(|bytes| Bytes(bytes).to_string()).unwrap_or_default(),
        candidate.output.word().into(),
        comparison.verdict_text(index).to_owned() + &caveat.unwrap_or_default(),
    ];
    cells.into_iter().chain(metrics).collect()
}

/// A code span whose fence is longer than any run of backticks inside it.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

fn prose(text: &str) -> String {
    escape(text, true)
}

fn prose_cell(text: &str) -> String {
    escape(text, false)
}

fn escape(text: &str, mut at_start: bool) -> String {
    let mut escaped = String::new();
    for character in printable(text).trim_start().chars() {
        // At the start of a line, these would begin a list or a heading.
        if "\\`*_[]<>|&~$".contains(character) || (at_start && "#+-.)".contains(character)) {
            escaped.push('\\');
        }
        at_start &= character.is_ascii_digit();
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_span_or_become_markup() {
        assert_eq!(code("a `b`\nc"), "`` a `b` c ``");
        assert_eq!(prose("1. <b>*x*</b> [a](b)"), r"1\. \<b\>\*x\*\</b\> \[a\](b)");
    }
}
