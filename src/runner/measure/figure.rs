//! The figures of a run by which candidates can be judged.

use super::metric::Metric;
use super::sample::Sample;

#[derive(Clone, Copy)]
pub enum Figure<'a> {
    WallTime,
    /// With its place among the metrics.
    Metric(usize, &'a Metric),
    /// The same, if `KB` and `MB` count in powers of 1000.
    DecimalMetric(usize, &'a Metric),
    Memory(Level),
    /// The processor time of the program with this name.
    Program(&'a str),
}

/// Only a server has a steady and a settled level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Peak,
    Steady,
    Settled,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Peak, Self::Steady, Self::Settled];

    pub fn name(self) -> &'static str {
        ["peak", "steady", "settled"][self as usize]
    }
}

impl Figure<'_> {
    pub fn of(self, sample: &Sample) -> Option<f64> {
        Some(match self {
            Self::WallTime => sample.seconds,
            Self::Metric(place, _) => sample.metrics[place],
            Self::DecimalMetric(place, _) => sample.decimal_metrics[place],
            Self::Memory(Level::Peak) => sample.peak_memory() as f64,
            Self::Memory(Level::Steady) => sample.server.as_ref()?.steady as f64,
            Self::Memory(Level::Settled) => sample.server.as_ref()?.settled? as f64,
            Self::Program(name) => sample.programs.get(name).map_or(0.0, |one| one.cpu_seconds),
        })
    }

    /// The other way to read it, if there is one.
    pub fn in_other_base(self) -> Option<Self> {
        if let Self::Metric(place, metric) = self {
            Some(Self::DecimalMetric(place, metric))
        } else {
            None
        }
    }

    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::Metric(_, metric) | Self::DecimalMetric(_, metric) if metric.higher_is_better)
    }

    /// Memory varies so little between runs that a page or two would be a clear difference.
    pub fn least_difference(self) -> f64 {
        if matches!(self, Self::Memory(_)) { 0.01 } else { 0.0 }
    }

    /// For a candidate that is better in it, and for one that is worse.
    pub fn words(self) -> [&'static str; 2] {
        match self {
            Self::WallTime | Self::Program(_) => ["faster", "slower"],
            Self::Metric(..) | Self::DecimalMetric(..) => ["better", "worse"],
            Self::Memory(_) => ["less", "more"],
        }
    }
}
