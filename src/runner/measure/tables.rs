//! The figures as rows of text, for the terminal and for HTML.

use super::candidate::Candidate;
use super::comparison::{Comparison, Verdict};
use super::figure::{Figure, Level};
use super::metric::Metric;
use super::sample::{ProgramUsage, Sample};
use super::statistics::Ratio;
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

/// It leaves out the candidates' names, and every column that is empty.
pub struct Table {
    /// The tables of speed and resources need none if they come first.
    pub title: Option<String>,
    pub columns: Vec<Column>,
}

/// Whether a verdict is for a candidate or against it. None for any other cell.
pub fn is_gain(cell: &str) -> Option<bool> {
    match cell {
        "faster" | "better" | "less" => Some(true),
        "slower" | "worse" | "more" | "failed" => Some(false),
        _ => None,
    }
}

pub fn tables(comparison: &Comparison, unit: Option<TimeUnit>) -> Vec<Table> {
    led_by(comparison.speed(), comparison, unit)
}

/// The same, beginning with the figure that decides: the speed, or a level of memory.
pub fn led_by(goal: Figure, comparison: &Comparison, unit: Option<TimeUnit>) -> Vec<Table> {
    let builder = Builder { comparison, unit };
    let mut tables = Vec::from(
        [builder.verdicts(), builder.resources()].map(|columns| Table { title: None, columns }),
    );
    tables.extend(
        comparison.further_metrics().map(|(figure, metric)| builder.metric(figure, metric)),
    );
    let leading = if let Figure::Memory(level) = goal { Some(level) } else { None };
    if let Some(level) = leading {
        tables[0].title = Some("Speed".into());
        tables.insert(0, builder.memory(level));
    }
    if comparison.is_server() {
        let others = Level::ALL.into_iter().filter(|&level| Some(level) != leading);
        tables.extend(others.map(|level| builder.memory(level)));
    }
    let programs = comparison.busiest_programs();
    tables.extend(programs.iter().map(|name| builder.program(name)));
    tables.extend((!programs.is_empty()).then(|| builder.other_programs(&programs)));
    for table in &mut tables {
        table.columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    }
    tables.retain(|table| !table.columns.is_empty());
    tables
}

struct Builder<'a> {
    comparison: &'a Comparison<'a>,
    unit: Option<TimeUnit>,
}

impl Builder<'_> {
    fn verdicts(&self) -> Vec<Column> {
        let comparison = self.comparison;
        let speedup = |index| comparison.judged_speedup(index);
        let verdict = self.column("Verdict", |index| Some(comparison.verdict_text(index).into()));
        vec![
            comparison
                .metrics
                .first()
                .map_or_else(|| self.wall_time(), |first| self.values(comparison.speed(), first)),
            self.spread(comparison.speed()),
            self.column("Speed-up", |index| Some(wording::times(speedup(index)))),
            self.column("95% interval", |index| Some(wording::interval(speedup(index)))),
            Column { is_text: true, ..verdict },
        ]
    }

    fn resources(&self) -> Vec<Column> {
        let comparison = self.comparison;
        let faults = |one: &Candidate| one.median(|sample| sample.faults() as f64).map(count);
        let output = self.of_each("Output", |one| Some(one.output.word().into()));
        let mut columns =
            Vec::from_iter((!comparison.metrics.is_empty()).then(|| self.wall_time()));
        columns.extend([
            self.of_each("User", |one| Some(self.time(one.mean(|sample| sample.usage.user)?))),
            self.of_each("System", |one| Some(self.time(one.mean(|sample| sample.usage.system)?))),
            self.of_each("Faults", faults),
        ]);
        if !comparison.is_server() {
            columns.extend([
                self.of_each("Peak RSS", |one| Some(Bytes(one.own_memory()?).to_string())),
                self.of_each("Tree PSS", |one| Some(Bytes(one.tree_memory()?).to_string())),
                self.verdict("Memory", Figure::Memory(Level::Peak)),
            ]);
        }
        columns.push(Column { is_text: true, ..output });
        columns
    }

    fn metric(&self, figure: Figure, metric: &Metric) -> Table {
        let mut columns = vec![self.values(figure, metric), self.spread(figure)];
        columns.extend(self.judgement("Speed-up", figure, |gain| gain));
        Table {
            title: Some(format!("{}, where {} is better", metric.name, metric.direction())),
            columns,
        }
    }

    fn memory(&self, level: Level) -> Table {
        let (comparison, figure) = (self.comparison, Figure::Memory(level));
        let server = comparison.candidates[0].task.server.as_ref();
        let idle =
            duration(server.and_then(|server| server.idle).unwrap_or_default().as_secs_f64());
        let (heading, when) = match level {
            Level::Peak => ("Peak", "at its highest".into()),
            Level::Steady => ("Steady", "in the second half of the load".into()),
            Level::Settled => ("Settled", format!("after {idle} idle")),
        };
        let mut columns = vec![
            self.column(heading, |index| comparison.median(figure, index).map(size)),
            self.column("95% interval", |index| comparison.bounds(figure, index).map(size_range)),
        ];
        columns.extend(self.judgement("Ratio", figure, Ratio::inverse));
        let subject = if server.is_some() { "Server PSS" } else { "Memory" };
        Table { title: Some(format!("{subject} {when}")), columns }
    }

    fn program(&self, name: &str) -> Table {
        let median = |one: &Candidate, part: fn(&ProgramUsage) -> f64| {
            one.median(|sample| sample.programs.get(name).map_or(0.0, part)).filter(|&it| it > 0.0)
        };
        let mut columns = vec![
            self.of_each("CPU time", |one| Some(self.time(median(one, |used| used.cpu_seconds)?))),
            self.of_each("Faults", |one| median(one, |used| used.faults as f64).map(count)),
            self.of_each("Peak RSS", |one| median(one, |used| used.memory as f64).map(size)),
        ];
        columns.extend(self.judgement("Speed-up", Figure::Program(name), |gain| gain));
        Table { title: Some(format!("Program {name}")), columns }
    }

    /// The kernel's totals, less the programs that are `shown`.
    fn other_programs(&self, shown: &[&str]) -> Table {
        let rest = |one: &Candidate, total: fn(&Sample) -> f64, part: fn(&ProgramUsage) -> f64| {
            one.median(|sample| {
                let parts = shown.iter().filter_map(|name| sample.programs.get(*name)).map(part);
                (total(sample) - parts.sum::<f64>()).max(0.0)
            })
        };
        let seconds = |one: &Candidate| rest(one, |all| all.usage.seconds(), |it| it.cpu_seconds);
        let faults = |one: &Candidate| rest(one, |all| all.faults() as f64, |it| it.faults as f64);
        let columns = vec![
            self.of_each("CPU time", |one| Some(self.time(seconds(one)?))),
            self.of_each("Faults", |one| faults(one).map(count)),
        ];
        Table { title: Some("Other programs, and what sampling missed".into()), columns }
    }

    /// A figure's ratio to the reference's, its interval and its verdict.
    fn judgement(&self, heading: &str, figure: Figure, shown: fn(Ratio) -> Ratio) -> [Column; 3] {
        let ratio = |index| self.comparison.judged_gain(figure, index).map(shown);
        [
            self.column(heading, |index| Some(wording::times(ratio(index)))),
            self.column("95% interval", |index| Some(wording::interval(ratio(index)))),
            self.verdict("Verdict", figure),
        ]
    }

    fn verdict(&self, heading: &str, figure: Figure) -> Column {
        let word = |index| match self.comparison.verdict_on(figure, index)? {
            Verdict::Reference => None,
            Verdict::NoClearDifference => Some("unclear"),
            _ => self.comparison.verdict_key(figure, index),
        };
        Column { is_text: true, ..self.column(heading, |index| word(index).map(Into::into)) }
    }

    fn spread(&self, figure: Figure) -> Column {
        self.column("±", |index| {
            let values = self.comparison.series(figure, index);
            let mean = statistics::mean(&values).filter(|&mean| mean > 0.0)?;
            Some(format!("{:.0}%", statistics::deviation(&values)? / mean * 100.0))
        })
    }

    fn wall_time(&self) -> Column {
        self.of_each("Time", |one| Some(self.time(one.median(|sample| sample.seconds)?)))
    }

    fn values(&self, figure: Figure, metric: &Metric) -> Column {
        let cell = |index| Some(metric.show(self.comparison.median(figure, index)?));
        self.column(&clipped(&metric.name, 10), cell)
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

fn size(bytes: f64) -> String {
    Bytes(bytes as u64).to_string()
}

/// `4.4-4.6 MiB`
fn size_range((low, high): (f64, f64)) -> String {
    let (low, high) = (size(low), size(high));
    match low.split_once(' ') {
        Some((number, unit)) if high.ends_with(&format!(" {unit}")) => format!("{number}-{high}"),
        _ => format!("{low}-{high}"),
    }
}

fn count(value: f64) -> String {
    Count(value as u64).to_string()
}
