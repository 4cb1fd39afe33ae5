//! The figures as rows of text, for the terminal and for HTML.

use super::candidate::{Candidate, Sample};
use super::comparison::Comparison;
use super::{statistics, wording};
use crate::runner::base::output::clipped;
use crate::runner::base::units::{Bytes, Count, duration};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TimeUnit {
    Microsecond,
    Millisecond,
    Second,
}

impl TimeUnit {
    pub fn symbol(self) -> &'static str {
        ["µs", "ms", "s"][self as usize]
    }

    pub fn number(self, seconds: f64) -> String {
        let (scale, decimals) = [(1e6, 1), (1e3, 1), (1.0, 3)][self as usize];
        format!("{:.decimals$}", seconds * scale)
    }
}

/// A column with a cell for each candidate.
pub struct Column {
    pub heading: String,
    pub cells: Vec<String>,
    pub is_text: bool,
}

/// Each table leaves out the candidates' names, and every column that is empty.
pub fn tables(comparison: &Comparison, unit: Option<TimeUnit>) -> Vec<Vec<Column>> {
    let builder = Builder { comparison, unit };
    let mut tables = vec![builder.verdicts(), builder.resources()];
    if !comparison.metrics.is_empty() {
        let others = (1..comparison.metrics.len()).map(|index| builder.metric(index));
        let mut figures = [builder.wall_time()].into_iter().chain(others).peekable();
        while figures.peek().is_some() {
            tables.push(figures.by_ref().take(4).collect());
        }
    }
    for table in &mut tables {
        table.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    }
    tables.retain(|table| !table.is_empty());
    tables
}

struct Builder<'a> {
    comparison: &'a Comparison<'a>,
    unit: Option<TimeUnit>,
}

impl Builder<'_> {
    fn verdicts(&self) -> Vec<Column> {
        let comparison = self.comparison;
        let spread = |index| {
            let scores = comparison.scores(index);
            Some(format!(
                "{:.0}%",
                statistics::deviation(&scores)? / statistics::mean(&scores)? * 100.0
            ))
        };
        let speedup = |index| comparison.judged_speedup(index);
        let verdict = self.column("Verdict", |index| Some(comparison.verdict_text(index).into()));
        vec![
            if comparison.metrics.is_empty() { self.wall_time() } else { self.metric(0) },
            self.column("±", spread),
            self.column("Speed-up", |index| Some(wording::times(speedup(index)))),
            self.column("95% interval", |index| Some(wording::interval(speedup(index)))),
            Column { is_text: true, ..verdict },
        ]
    }

    fn resources(&self) -> Vec<Column> {
        let faults =
            |sample: &Sample| (sample.usage.minor_faults + sample.usage.major_faults) as f64;
        let size = |bytes| Bytes(bytes).to_string();
        let is_server = self.comparison.candidates[0].task.server.is_some();
        let output = self.of_each("Output", |one| Some(one.output.word().into()));
        vec![
            self.of_each("User", |one| Some(self.time(one.mean(|sample| sample.usage.user)?))),
            self.of_each("System", |one| Some(self.time(one.mean(|sample| sample.usage.system)?))),
            self.of_each("Faults", |one| Some(Count(one.median(faults)? as u64).to_string())),
            self.of_each("Peak RSS", |one| one.own_memory().filter(|_| !is_server).map(size)),
            match is_server {
                true => self.of_each("Server PSS", |one| one.peak_memory().map(size)),
                false => self.of_each("Tree PSS", |one| one.tree_memory.map(size)),
            },
            Column { is_text: true, ..output },
        ]
    }

    fn wall_time(&self) -> Column {
        self.of_each("Time", |one| Some(self.time(one.median(|sample| sample.seconds)?)))
    }

    fn metric(&self, index: usize) -> Column {
        let heading = clipped(&self.comparison.metrics[index].name, 10);
        self.of_each(&heading, |one| {
            one.median(|sample| sample.metrics[index]).map(wording::figure)
        })
    }

    fn time(&self, seconds: f64) -> String {
        match self.unit {
            Some(unit) => format!("{} {}", unit.number(seconds), unit.symbol()),
            None if seconds == 0.0 => "0".into(),
            None => duration(seconds),
        }
    }

    fn of_each(&self, heading: &str, cell: impl Fn(&Candidate) -> Option<String>) -> Column {
        self.column(heading, |index| cell(&self.comparison.candidates[index]))
    }

    fn column(&self, heading: &str, cell: impl Fn(usize) -> Option<String>) -> Column {
        let cells = self.comparison.indices().map(|index| cell(index).unwrap_or_default());
        Column { heading: heading.into(), cells: cells.collect(), is_text: false }
    }
}
