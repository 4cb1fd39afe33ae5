//! A comparison as text that fits 80 columns.

use std::io::IsTerminal;

use console::{Alignment, pad_str};
use unicode_width::UnicodeWidthStr;

use super::comparison::Comparison;
use super::conclusion::Conclusion;
use super::figure::Figure;
use super::progress::Progress;
use super::tables::{self, Column, Table, TimeUnit};
use super::wording;
use crate::protocol::settings::ZONE_MODEL_LABEL;
use crate::runner::base::output::{self, clipped, printable};

const WIDTH: usize = 80;
const GAP: &str = "  ";
const BOLD: u8 = 1;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;

/// hyperfine's styles.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Style {
    #[default]
    Auto,
    Basic,
    Full,
    Nocolor,
    Color,
    None,
}

impl Style {
    pub fn progress(self, shares_terminal: bool) -> Progress {
        match self {
            Self::None => Progress::silent(),
            _ => Progress::new(
                matches!(self, Self::Auto | Self::Full | Self::Nocolor) && !shares_terminal,
            ),
        }
    }

    fn has_colour(self) -> bool {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let welcome = variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
        matches!(self, Self::Full | Self::Color)
            || (self == Self::Auto && welcome && std::io::stdout().is_terminal())
    }

    fn paint(self, text: &str, code: Option<u8>) -> String {
        match code.filter(|_| self.has_colour()) {
            Some(code) => format!("\x1b[{code}m{text}\x1b[0m"),
            None => text.into(),
        }
    }
}

/// The tables and the notes. `goal` is the figure that decides.
pub fn figures(
    comparison: &Comparison,
    goal: Figure,
    unit: Option<TimeUnit>,
    style: Style,
) -> String {
    let mut text = String::new();
    if comparison.rounds() > 0 {
        let tables = tables::led_by(goal, comparison, unit);
        let used =
            |table: &Table| table.columns.iter().map(|column| width(column) + GAP.len()).sum();
        let room = WIDTH.saturating_sub(tables.iter().map(used).max().unwrap_or(0));
        let (names, legend) = names(comparison, room.max("Candidate".len()));
        text += &(wrapped(&wording::method_for(goal, comparison), "") + &legend + "\n");
        for table in &tables {
            text.extend(table.title.as_ref().map(|title| wrapped(&format!("{title}:"), GAP)));
            text += &(draw(&names, &table.columns, style) + "\n");
        }
    }
    let notes = wording::notes(comparison);
    for note in &notes {
        text += &wrapped(&note.text, GAP);
        text.extend(note.quoted.iter().map(|line| wrapped(&format!("  | {line}"), "  | ")));
    }
    text + if notes.is_empty() { "" } else { "\n" }
}

/// The command stays on one line, so that it can be copied.
pub fn conclusion(conclusion: &Conclusion, style: Style) -> String {
    let lines = conclusion.command.iter().flat_map(|command| command.lines());
    let command = lines.map(|line| style.paint(&printable(line), Some(BOLD))).collect::<Vec<_>>();
    let command =
        if command.is_empty() { String::new() } else { format!("{GAP}{}\n", command.join("\n")) };
    let others = conclusion.other_findings.iter().map(|finding| wrapped(finding, "") + "\n");
    others.chain([wrapped(&conclusion.text, ""), command]).collect()
}

/// Names that do not fit are numbered, and spelt out in a legend.
fn names(comparison: &Comparison, room: usize) -> (Column, String) {
    let mut cells: Vec<_> = comparison.candidates.iter().map(|one| printable(&one.name)).collect();
    let mut legend = String::new();
    if cells.iter().any(|name| name.width() > room) {
        for (index, name) in cells.iter_mut().enumerate() {
            let numbered = format!("{} {name}", index + 1);
            if numbered.width() > room {
                legend += &wrapped(&format!("{GAP}{numbered}"), "    ");
            }
            *name = clipped(&numbered, room);
        }
    }
    (Column { heading: "Candidate".into(), cells, is_text: true }, legend)
}

fn width(column: &Column) -> usize {
    column.cells.iter().chain([&column.heading]).map(|cell| cell.width()).max().unwrap_or(0)
}

fn draw(names: &Column, table: &[Column], style: Style) -> String {
    let columns: Vec<_> = [names].into_iter().chain(table).map(|one| (one, width(one))).collect();
    let line = |row: Option<usize>| {
        let cell = |&(column, width): &(&Column, usize)| {
            let text = row.map_or(&column.heading, |row| &column.cells[row]);
            let text = style.paint(text, row.map_or(Some(BOLD), |_| colour(text)));
            let alignment = if column.is_text { Alignment::Left } else { Alignment::Right };
            pad_str(&text, width, alignment, None).into_owned()
        };
        columns.iter().map(cell).collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
    };
    [None].into_iter().chain((0..names.cells.len()).map(Some)).map(line).collect()
}

fn colour(cell: &str) -> Option<u8> {
    match cell {
        "differs" | "no proof of use" | "left work running" | "ended differently" => Some(YELLOW),
        _ => tables::is_gain(cell).map(|is_gain| if is_gain { GREEN } else { RED }),
    }
}

/// Breaks at spaces, and inside a word only if it is longer than a line.
pub fn wrapped(text: &str, indent: &str) -> String {
    // Spaces that cannot break hold the label together on one line.
    let unbroken = ZONE_MODEL_LABEL.replace(' ', "\u{a0}");
    let text = printable(text).replace(ZONE_MODEL_LABEL, &unbroken);
    let options = output::wrapping(WIDTH).subsequent_indent(indent);
    textwrap::fill(&text, options).replace(&unbroken, ZONE_MODEL_LABEL) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_fits_any_text_and_loses_none() {
        let text = format!("{} {} \x1b[2J end", "word ".repeat(30), "漢".repeat(90));
        let lines = wrapped(&text, GAP);
        assert!(lines.lines().all(|line| line.width() <= WIDTH), "{lines}");
        let letters = |text: &str| text.replace([' ', '\n'], "");
        assert_eq!(letters(&lines), letters(&printable(&text)));
    }
}
