//! Rows of text, as Markdown or as columns in a terminal.

use std::ops::Range;

/// The first row is the heading.
pub struct Table(pub Vec<Vec<String>>);

impl Table {
    pub fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self([heading.iter().map(|&cell| cell.into()).collect()].into_iter().chain(rows).collect())
    }

    pub fn has_rows(&self) -> bool {
        self.0.len() > 1
    }

    pub fn remove_columns(&mut self, columns: Range<usize>) {
        self.0.iter_mut().for_each(|row| drop(row.drain(columns.clone())));
    }

    pub fn markdown(&self) -> String {
        let mut lines: Vec<_> =
            self.0.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
        lines.insert(1, "|---".repeat(self.0[0].len()) + "|\n");
        lines.concat()
    }

    pub fn text(&self) -> String {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let padded =
            |(column, cell): (usize, &String)| format!("{cell:<0$}", width(column).unwrap_or(0));
        let line = |row: &Vec<String>| row.iter().enumerate().map(padded).collect::<Vec<_>>();
        self.0.iter().map(|row| format!("  {}\n", line(row).join("  ").trim_end())).collect()
    }
}
