//! Processes and their sites as lines of text.

use crate::runner::base::output::printable;
use crate::runner::base::units::{Bytes, Count};
use crate::runner::profile::monitor::{Row, TopSite};
use crate::runner::profile::recording::callers::brief;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    Pid,
    Allocations,
    Bytes,
    Live,
    Growth,
    Free,
    Returned,
    Resident,
    Huge,
    Heap,
    Command,
}

impl Column {
    pub const ALL: [Self; 11] = [
        Self::Pid,
        Self::Allocations,
        Self::Bytes,
        Self::Live,
        Self::Growth,
        Self::Free,
        Self::Returned,
        Self::Resident,
        Self::Huge,
        Self::Heap,
        Self::Command,
    ];

    /// A narrow window does without some, to leave room for the command.
    pub fn fitting(width: u16) -> Vec<Self> {
        let is_shown = |column: &Self| match column {
            Self::Free | Self::Returned => width >= 120,
            Self::Huge => width >= 100,
            _ => true,
        };
        Self::ALL.into_iter().filter(is_shown).collect()
    }

    /// Its title and its width. The command takes whatever is left.
    fn layout(self) -> (&'static str, usize) {
        match self {
            Self::Pid => ("PID", 7),
            Self::Allocations => ("ALLOCS/S", 11),
            Self::Bytes => ("BYTES/S", 9),
            Self::Live => ("LIVE", 9),
            Self::Growth => ("GROWTH", 10),
            Self::Free => ("FREE", 9),
            Self::Returned => ("RETURNED", 9),
            Self::Resident => ("RESIDENT", 9),
            Self::Huge => ("HUGE", 4),
            Self::Heap => ("HEAP", 8),
            Self::Command => ("COMMAND", 0),
        }
    }

    pub fn heading(self) -> String {
        self.padded(self.layout().0)
    }

    fn padded(self, text: &str) -> String {
        let width = self.layout().1;
        if self == Self::Heap { format!("{text:<width$}") } else { format!("{text:>width$}") }
    }

    fn cell(self, row: &Row) -> Option<String> {
        Some(match self {
            Self::Pid => row.pid.to_string(),
            Self::Allocations => Count(row.allocations_per_second?).to_string(),
            Self::Bytes => Bytes(row.bytes_per_second?).to_string(),
            Self::Live => Bytes(row.live_bytes).to_string(),
            Self::Growth => signed(row.growth_bytes()?),
            Self::Free => Bytes(row.free_resident_bytes?).to_string(),
            Self::Returned => Bytes(row.returned_bytes?).to_string(),
            Self::Resident => Bytes(row.resident_bytes?).to_string(),
            Self::Huge => format!("{}%", row.huge_percent()?),
            Self::Heap => row.heap.to_owned(),
            Self::Command => printable(&row.command),
        })
    }

    /// Figures go from the largest down; names and process IDs go up.
    pub fn sort(self, rows: &mut [Row]) {
        rows.sort_by(|a, b| {
            let order = match self {
                Self::Pid => a.pid.cmp(&b.pid),
                Self::Allocations => b.allocations_per_second.cmp(&a.allocations_per_second),
                Self::Bytes => b.bytes_per_second.cmp(&a.bytes_per_second),
                Self::Live => b.live_bytes.cmp(&a.live_bytes),
                Self::Growth => b.growth_bytes().cmp(&a.growth_bytes()),
                Self::Free => b.free_resident_bytes.cmp(&a.free_resident_bytes),
                Self::Returned => b.returned_bytes.cmp(&a.returned_bytes),
                Self::Resident => b.resident_bytes.cmp(&a.resident_bytes),
                Self::Huge => b.huge_percent().cmp(&a.huge_percent()),
                Self::Heap => a.heap.cmp(b.heap),
                Self::Command => a.command.cmp(&b.command),
            };
            order.then(b.live_bytes.cmp(&a.live_bytes)).then(a.pid.cmp(&b.pid))
        });
    }
}

impl Row {
    pub fn line(&self, columns: &[Column]) -> String {
        let cell = |column: &Column| column.padded(column.cell(self).as_deref().unwrap_or("-"));
        columns.iter().map(cell).collect::<Vec<_>>().join(" ")
    }

    pub fn heap_memory(&self) -> Option<String> {
        let [live, free, returned] =
            [self.live_bytes, self.free_resident_bytes?, self.returned_bytes?].map(Bytes);
        Some(format!(
            "Heap of {}: {live} live, {free} free but resident, {returned} returned",
            self.pid
        ))
    }

    fn huge_percent(&self) -> Option<u64> {
        self.huge_bytes?.saturating_mul(100).checked_div(self.anonymous_bytes?)
    }
}

pub fn signed(bytes: i64) -> String {
    format!("{}{}", ["-", "", "+"][(bytes.signum() + 1) as usize], Bytes(bytes.unsigned_abs()))
}

impl TopSite {
    pub const HEADING: &str = "ALLOCATED              BLOCKS      LIVE           GROWTH  FUNCTION";

    /// All but the callers. A growth that sampling alone could explain has a `~` after it.
    pub fn line(&self) -> String {
        let estimate = |bytes: u64, error: u64| {
            let margin = match error.saturating_mul(100).div_ceil(bytes.max(1)) {
                0 => String::new(),
                percent => format!("±{percent}%"),
            };
            format!("{:>9} {margin:<5}", Bytes(bytes).to_string())
        };
        let growth = self.live_growth_bytes.zip(self.live_growth_bytes_error);
        let is_unsure = growth.is_some_and(|(it, error)| (1..=error).contains(&it.unsigned_abs()));
        format!(
            "{} {:>13} {} {:>10}{} {}",
            estimate(self.allocated_bytes, self.allocated_bytes_error),
            Count(self.allocations).to_string(),
            estimate(self.live_bytes, self.live_bytes_error),
            self.live_growth_bytes.map_or("-".into(), signed),
            if is_unsure { '~' } else { ' ' },
            printable(&brief(&self.function)),
        )
    }
}

/// Forked processes share much of their resident memory, so their PSS is added up.
pub fn totals(rows: &[Row]) -> String {
    let sum = |figure: fn(&Row) -> Option<u64>| {
        rows.iter().filter_map(figure).fold(0, u64::saturating_add)
    };
    format!(
        "{} {}: {} allocations/s, {}/s, {} live, {} PSS",
        Count(rows.len() as u64),
        if rows.len() == 1 { "process" } else { "processes" },
        Count(sum(|row| row.allocations_per_second)),
        Bytes(sum(|row| row.bytes_per_second)),
        Bytes(sum(|row| Some(row.live_bytes))),
        Bytes(sum(|row| row.pss_bytes)),
    )
}
