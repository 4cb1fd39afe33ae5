//! Looking up figures in the records of several jobs.

use super::estimate::Estimate;
use super::statistics::{Ratio, median};
use crate::harness::candidates::{self, GLIBC};
use crate::harness::record::{Comparison, Measured, Record};
use crate::jobs;

/// The comparisons that count as real programs, each with the same weight.
pub const REAL_PROGRAMS: [&str; 27] = [
    "jq",
    "jq, many files",
    "sqlite3",
    "lua",
    "xmllint",
    "python",
    "php",
    "java",
    "node",
    "ruby",
    "numpy",
    "numpy, frames",
    "sort",
    "zstd",
    "imagemagick",
    "z3",
    "yosys",
    "cmake",
    "cppcheck",
    "g++",
    "clang",
    "cargo check",
    "cargo build",
    "puma",
    "postgres, 0-1 KiB",
    "postgres, 10 KiB",
    "postgres, 1 MiB",
];

/// Why there is no figure.
pub enum Gap {
    NotRun,
    Flawed(String),
}

pub type Figure = Result<Estimate, Gap>;

pub struct Results {
    /// One for each job that has run, in the order of the jobs.
    pub records: Vec<Record>,
}

impl Results {
    /// Keeps the first record of each job.
    pub fn new(mut records: Vec<Record>) -> Self {
        let take = |job: &jobs::Job| {
            let position = records.iter().position(|record| record.job == job.name)?;
            Some(records.remove(position))
        };
        Self { records: jobs::ALL.iter().filter_map(take).collect() }
    }

    pub fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.records.iter().flat_map(|record| &record.measurements.comparisons)
    }

    pub fn comparison(&self, name: &str) -> Result<&Comparison, Gap> {
        self.comparisons().find(|comparison| comparison.name == name).ok_or(Gap::NotRun)
    }

    pub fn figure(&self, name: &str) -> Result<f64, Gap> {
        let found = self.records.iter().find_map(|record| record.measurements.figures.get(name));
        found.copied().ok_or(Gap::NotRun)
    }

    pub fn real_programs(&self) -> impl Iterator<Item = &Comparison> {
        REAL_PROGRAMS.iter().filter_map(|name| self.comparison(name).ok())
    }
}

impl Comparison {
    /// A candidate whose figures can be trusted.
    fn valid(&self, name: &str) -> Result<&Measured, Gap> {
        let candidate = self.candidates.iter().find(|candidate| candidate.name == name);
        match candidate.ok_or(Gap::NotRun)? {
            Measured { flaw: Some(flaw), .. } => Err(Gap::Flawed(format!("{name}: {flaw}"))),
            candidate => Ok(candidate),
        }
    }

    /// How many times as fast `name` is as `other`.
    pub fn speed(&self, name: &str, other: &str) -> Figure {
        self.speed_of(&self.valid(name)?.values, &self.valid(other)?.values)
    }

    fn speed_of(&self, ours: &[f64], theirs: &[f64]) -> Figure {
        if self.measure.is_rate() { ratio(ours, theirs) } else { ratio(theirs, ours) }
    }

    /// How many times the peak memory of `other` is that of `name`.
    pub fn memory(&self, name: &str, other: &str) -> Figure {
        ratio(&self.valid(name)?.memory(), &self.valid(other)?.memory())
    }

    /// How many times the page faults of `other` are those of `name`.
    pub fn faults(&self, name: &str, other: &str) -> Figure {
        ratio(&self.valid(name)?.faults(), &self.valid(other)?.faults())
    }

    pub fn usual_kib(&self, name: &str) -> Result<f64, Gap> {
        median(&self.valid(name)?.memory()).ok_or(Gap::NotRun)
    }

    pub fn usual_faults(&self, name: &str) -> Result<f64, Gap> {
        median(&self.valid(name)?.faults()).ok_or(Gap::NotRun)
    }

    pub fn extra_kib(&self, name: &str, other: &str) -> Figure {
        let usual = self.usual_kib(other)?;
        Ok(self.memory(name, other)?.map(|ratio| (ratio - 1.0) * usual))
    }

    pub fn extra_seconds(&self, name: &str, other: &str) -> Figure {
        let usual = median(&self.valid(other)?.values).ok_or(Gap::NotRun)?;
        Ok(self.speed(other, name)?.map(|ratio| (ratio - 1.0) * usual))
    }

    pub fn tree_kib(&self, name: &str) -> Result<f64, Gap> {
        Ok(self.valid(name)?.tree_kib.ok_or(Gap::NotRun)? as f64)
    }

    /// The largest value that mishim gave, with any of its settings.
    pub fn our_largest(&self) -> Figure {
        let mut largest = f64::MIN;
        for candidate in self.candidates.iter().filter(|it| !candidates::is_rival(&it.name)) {
            largest = self.valid(&candidate.name)?.values.iter().copied().fold(largest, f64::max);
        }
        Ok(Estimate::exact(largest))
    }

    /// The fastest candidate that is not mishim, in the even rounds and in the odd ones. It may be glibc
    /// itself.
    fn best_rivals(&self) -> Result<[&Measured; 2], Gap> {
        let glibc = self.valid(GLIBC.name)?;
        Ok([0, 1].map(|parity| {
            let half =
                |of: &Measured| Vec::from_iter(of.values.iter().copied().skip(parity).step_by(2));
            let speed = |it| Some((it, self.speed_of(&half(it), &half(glibc)).ok()?.value));
            let rivals = self
                .candidates
                .iter()
                .filter(|it| it.flaw.is_none() && candidates::is_rival(&it.name));
            rivals.filter_map(speed).max_by(|a, b| a.1.total_cmp(&b.1)).map_or(glibc, |(it, _)| it)
        }))
    }

    /// Each round's value of the rival that was best in the other half of the rounds, so that none is
    /// chosen for its luck.
    fn rival_values(&self) -> Result<Vec<f64>, Gap> {
        let [even, odd] = self.best_rivals()?;
        let rounds = odd.values.iter().zip(&even.values).enumerate();
        Ok(rounds.map(|(round, (&odd, &even))| if round % 2 == 0 { odd } else { even }).collect())
    }

    pub fn best_rival(&self) -> Result<String, Gap> {
        let [even, odd] = self.best_rivals()?.map(|it| &it.name);
        Ok(if even == odd { even.clone() } else { format!("{even} or {odd}") })
    }

    pub fn speed_of_best_rival(&self) -> Figure {
        self.speed_of(&self.rival_values()?, &self.valid(GLIBC.name)?.values)
    }

    /// How many times as fast `name` is as the best rival.
    pub fn lead(&self, name: &str) -> Figure {
        self.speed_of(&self.valid(name)?.values, &self.rival_values()?)
    }
}

impl Measured {
    pub fn faults(&self) -> Vec<f64> {
        self.faults.iter().map(|&count| count as f64).collect()
    }

    pub fn memory(&self) -> Vec<f64> {
        self.memory_kib.iter().map(|&kib| kib as f64).collect()
    }
}

/// The estimate that `mishim compare` gives, with the interval of one comparison made alone.
fn ratio(top: &[f64], bottom: &[f64]) -> Figure {
    let Ratio { estimate: value, low, high } = Ratio::paired(top, bottom, 1).ok_or(Gap::NotRun)?;
    Ok(Estimate { value, low: low.unwrap_or(value), high: high.unwrap_or(value) })
}
