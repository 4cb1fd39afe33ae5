//! What a job measured, as it is saved: one line of JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::harness::machine;
use crate::harness::work_dir::WorkDir;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub job: String,
    pub date: String,
    pub machine: String,
    build: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    baseline: Option<String>,
    #[serde(flatten)]
    pub measurements: Measurements,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurements {
    pub software: Vec<String>,
    pub comparisons: Vec<Comparison>,
    /// What was read off files and not timed.
    pub figures: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<Trace>,
}

/// The resident memory of one workload on one allocator.
#[derive(Serialize, Deserialize)]
pub struct Trace {
    pub workload: String,
    pub candidate: String,
    /// At the end of the idle time, in each round.
    pub after_mib: Vec<f64>,
    /// Seconds from the end of the load, and MiB, in the median round.
    pub points: Vec<[f64; 2]>,
}

/// One run of `mishim compare`.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub name: String,
    pub command: String,
    pub measure: Measure,
    /// The first is the reference.
    pub candidates: Vec<Measured>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_shares: Option<CpuShares>,
}

/// Fractions of a program's CPU time, under mishim's defaults.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CpuShares {
    pub allocator: f64,
    pub paging: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Seconds that the whole command took.
    Wall,
    /// Seconds that stopwatch.c reported.
    Stopwatch,
    /// pgbench's transactions a second.
    Transactions,
    /// wrk's requests a second.
    Requests,
    /// Milliseconds within which wrk got 99% of its answers.
    Latency,
    /// soak.c's late memory over its early memory.
    Growth,
    /// Seconds that the longest call of pauses.c took.
    Pause,
}

/// What was measured of one candidate.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub name: String,
    /// Why its figures prove nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaw: Option<String>,
    /// The measure in each round.
    pub values: Vec<f64>,
    /// The peak in each round, of the largest process or of a whole server.
    pub memory_kib: Vec<u64>,
    /// The peak of several processes together, by PSS, in one untimed run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree_kib: Option<u64>,
    /// Minor page faults in each round.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<u64>,
    /// Mean seconds of CPU time.
    pub user: f64,
    pub system: f64,
}

impl Record {
    pub fn new(job: &str, work: &WorkDir, measurements: Measurements) -> Self {
        Self {
            format: FORMAT,
            job: job.into(),
            date: machine::today(),
            machine: machine::description(),
            build: work.build.clone(),
            baseline: work.baseline.clone(),
            measurements,
        }
    }

    /// When, on what, and of which build.
    pub fn origin(&self) -> String {
        let Self { date, machine, build, .. } = self;
        let baseline = self.baseline.as_ref().map(|it| format!(", and {it} as the baseline"));
        format!("Measured on {date} with {build}{}, on {machine}", baseline.unwrap_or_default())
    }

    pub fn line(&self) -> Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }

    /// The records in a file, or none if there is no such file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let parse = |line| {
            let record: Self = serde_json::from_str(line)?;
            ensure!(record.format == FORMAT, "it has format {}, not {FORMAT}", record.format);
            Ok(record)
        };
        match &fs::read_to_string(path) {
            Ok(text) => text.lines().map(parse).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(anyhow::anyhow!("{error}")),
        }
        .with_context(|| format!("cannot read {}", path.display()))
    }
}

impl Measure {
    /// Whether it is a server's throughput.
    pub fn is_rate(self) -> bool {
        matches!(self, Self::Transactions | Self::Requests)
    }

    /// Whether a ratio of two values is a ratio of speeds.
    pub fn is_speed(self) -> bool {
        !matches!(self, Self::Growth | Self::Pause)
    }
}

impl Measurements {
    pub fn of(
        software: impl IntoIterator<Item = String>,
        comparisons: impl IntoIterator<Item = Comparison>,
    ) -> Self {
        let (software, comparisons) = (Vec::from_iter(software), Vec::from_iter(comparisons));
        Self { software, comparisons, ..Self::default() }
    }

    pub fn note(&mut self, name: String, value: f64) {
        self.figures.insert(name, rounded(value));
    }
}

/// Five significant digits, which is more than any measurement here has.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}
