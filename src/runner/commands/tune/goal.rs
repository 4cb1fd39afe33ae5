//! What the search makes as good as it can.

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::conclusion;
use crate::runner::measure::figure::{Figure, Level};
use crate::runner::measure::statistics::Ratio;
use crate::runner::measure::wording::{interval, times};
use crate::runner::measure::workload::Task;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Goal {
    /// Wall time, or the first --metric
    Speed,
    /// A command's peak memory, or a server's steady memory under load
    Memory,
    /// Peak memory, for a server too
    PeakMemory,
    /// A server's memory after --server-idle
    SettledMemory,
}

impl Goal {
    pub fn check(self, task: &Task) -> Result<()> {
        let idles = task.server.as_ref().is_some_and(|server| server.idle.is_some());
        match self {
            Self::SettledMemory if !idles => {
                Err(usage("--goal settled-memory needs --server and --server-idle"))
            }
            _ => Ok(()),
        }
    }

    pub fn figure<'a>(self, comparison: &Comparison<'a>) -> Figure<'a> {
        match self {
            Self::Speed => comparison.speed(),
            Self::Memory => Figure::Memory(comparison.memory_level()),
            Self::PeakMemory => Figure::Memory(Level::Peak),
            Self::SettledMemory => Figure::Memory(Level::Settled),
        }
    }

    pub fn superlative(self) -> &'static str {
        if self == Self::Speed { "fastest" } else { "smallest" }
    }

    /// By how much `winner` beat the reference, and at what cost.
    pub fn advantage(self, comparison: &Comparison, winner: usize) -> String {
        let figure = self.figure(comparison);
        let Figure::Memory(level) = figure else {
            return conclusion::advantage(comparison, winner);
        };
        let ratio = comparison.gain(figure, winner, 0).map(Ratio::inverse);
        let speedup = comparison.speedups[winner];
        format!(
            "{} won: {}, or {} that of {} ({}), at {} its speed ({}).",
            comparison.candidates[winner].name,
            conclusion::memory_change(comparison, level, winner),
            times(ratio),
            comparison.candidates[0].name,
            interval(ratio),
            times(speedup),
            interval(speedup),
        )
    }
}
