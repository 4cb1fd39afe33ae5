//! Running `mishim compare`, and keeping what it measured.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::harness::candidates::{Candidate, MISHIM};
use crate::harness::record::{Comparison, Measure, Measured, rounded};
use crate::harness::work_dir::WorkDir;
use crate::harness::{cpu_shares, interrupt};

const EXPORT: &str = "compare.json";

pub struct Compare {
    name: String,
    rounds: u32,
    measure: Measure,
    outputs_differ: bool,
    own_allocator: bool,
    is_profiled: bool,
    warmed_mib: Option<usize>,
    preparation: Option<String>,
    options: Vec<String>,
    candidates: Vec<Candidate>,
}

impl Compare {
    pub fn new(name: &str, rounds: u32) -> Self {
        Self {
            name: name.into(),
            rounds,
            measure: Measure::Wall,
            outputs_differ: false,
            own_allocator: false,
            is_profiled: false,
            warmed_mib: None,
            preparation: None,
            options: Vec::new(),
            candidates: Vec::new(),
        }
    }

    /// For long runs that are about memory and not time. `--rounds` leaves these alone.
    pub fn once(name: &str) -> Self {
        Self::new(name, 1)
    }

    pub fn measure(self, measure: Measure) -> Self {
        Self { measure, ..self }
    }

    /// For commands that are not meant to print the same.
    pub fn outputs_differ(self) -> Self {
        Self { outputs_differ: true, ..self }
    }

    /// For a program that no preload reaches, where a candidate's time counts all the same.
    pub fn own_allocator(self) -> Self {
        Self { own_allocator: true, ..self }
    }

    /// Also finds the shares of CPU time that go to allocating and paging.
    pub fn profiled(self) -> Self {
        Self { is_profiled: true, ..self }
    }

    /// Passes `--warm-memory`, without which a run on a virtual machine is fast or slow according to
    /// which candidate came before it.
    pub fn warming(self, mebibytes: usize) -> Self {
        Self { warmed_mib: Some(mebibytes), ..self }
    }

    pub fn preparing(self, command: String) -> Self {
        Self { preparation: Some(command), ..self }
    }

    pub fn options<const N: usize>(mut self, options: [&str; N]) -> Self {
        self.options.extend(options.map(String::from));
        self
    }

    pub fn candidates(self, candidates: impl Into<Vec<Candidate>>) -> Self {
        Self { candidates: candidates.into(), ..self }
    }

    /// Runs one command under each candidate.
    pub fn run(self, work: &WorkDir, command: &str) -> Result<Comparison> {
        let (export, end) = self.run_command(work, command)?;
        Ok(self.profile(work, self.keep(&export, self.measure), &end))
    }

    /// The same for wrk, with its 99th percentile as a second comparison.
    pub fn run_with_latency(self, work: &WorkDir, command: &str) -> Result<[Comparison; 2]> {
        let this = self.options(["--metric", metric(Measure::Latency).unwrap_or_default()]);
        let (export, end) = this.run_command(work, command)?;
        let name = format!("{}, p99", this.name);
        let latency = Comparison { name, ..this.keep(&export, Measure::Latency) };
        Ok([this.profile(work, this.keep(&export, this.measure), &end), latency])
    }

    /// Runs named commands: each under its own candidate, or all on glibc if there are none.
    pub fn run_each(self, work: &WorkDir, commands: &[(&str, String)]) -> Result<Comparison> {
        let (names, commands): (Vec<_>, Vec<_>) = commands.iter().cloned().unzip();
        let mut words = vec!["-N".to_string()];
        words.extend((!self.candidates.is_empty()).then(|| "--pair".into()));
        Ok(self.keep(&self.execute(work, names, &[words, commands].concat())?, self.measure))
    }

    fn run_command(&self, work: &WorkDir, command: &str) -> Result<(Export, Vec<String>)> {
        let names = self.candidates.iter().map(|candidate| candidate.name).collect();
        let end = [vec!["--".into()], shell_words::split(command)?].concat();
        Ok((self.execute(work, names, &end)?, end))
    }

    fn profile(&self, work: &WorkDir, comparison: Comparison, end: &[String]) -> Comparison {
        // A single candidate would be compared with glibc.
        let twice = [MISHIM, Candidate { allocator: "mishim:label=again", ..MISHIM }];
        let measure = || {
            let shares = cpu_shares::measure(work, &[&self.arguments(2, &twice), end].concat());
            shares.inspect_err(|error| eprintln!("Leaving out the CPU shares: {error:#}")).ok()
        };
        Comparison { cpu_shares: self.is_profiled.then(measure).flatten(), ..comparison }
    }

    fn arguments(&self, rounds: u32, candidates: &[Candidate]) -> Vec<String> {
        let rounds = rounds.to_string();
        let warming = self.warmed_mib.map(|mebibytes| format!("--warm-memory={mebibytes}M"));
        let mut words = vec!["compare", "--no-lean", "--runs", &rounds];
        words.extend(self.preparation.iter().flat_map(|command| ["--prepare", command]));
        words.extend(warming.as_deref());
        words.extend(metric(self.measure).into_iter().flat_map(|metric| ["--metric", metric]));
        words.extend(self.options.iter().map(String::as_str));
        words.extend(candidates.iter().flat_map(|candidate| ["-a", candidate.allocator]));
        words.into_iter().map(String::from).collect()
    }

    fn execute(&self, work: &WorkDir, names: Vec<&str>, end: &[String]) -> Result<Export> {
        ensure!(!interrupt::happened(), "interrupted");
        println!("\n-- {} --", self.name);

        let rounds = work.rounds.filter(|_| self.rounds > 1).unwrap_or(self.rounds);
        let start = self.arguments(rounds, &self.candidates);
        let file = work.path(EXPORT);
        let _ = fs::remove_file(&file);
        let mut compare = work.command(work.runner());
        compare.args(&start).args(names.iter().flat_map(|name| ["-n", name]));
        let status = compare.args(["--export-json", EXPORT]).args(end).status()?;
        // 1 means that some candidate failed, which is a result too.
        ensure!(matches!(status.code(), Some(0 | 1)), "mishim compare failed ({status})");
        let json = fs::read(&file).context("mishim compare gave no results")?;
        let Export { results, .. } = serde_json::from_slice(&json)?;
        ensure!(results.len() == names.len(), "mishim compare left out a candidate");
        ensure!(results[0].failure.is_none(), "the reference, {}, failed", names[0]);
        let command = format!("mishim {}", shell_words::join([&start, end].concat()));
        Ok(Export { results, names: names.into_iter().map(String::from).collect(), command })
    }

    fn keep(&self, export: &Export, measure: Measure) -> Comparison {
        let results = export.names.iter().zip(&export.results);
        Comparison {
            candidates: results
                .map(|(name, result)| self.candidate(name, result, measure))
                .collect(),
            command: export.command.clone(),
            name: self.name.clone(),
            measure,
            cpu_shares: None,
        }
    }

    fn candidate(&self, name: &str, result: &Exported, measure: Measure) -> Measured {
        let flaw = if result.failure.is_some() {
            Some("failed")
        } else if !result.active && !self.own_allocator {
            Some("no proof that it was in use")
        } else if result.output_matches == Some(false) && !self.outputs_differ {
            Some("changed the output")
        } else {
            None
        };
        let metric = metric(measure).and_then(|it| result.metrics.get(it.split(':').next()?));
        let values = metric.map_or(&result.times, |it| &it.values);
        let is_server = self.measure.is_rate();
        Measured {
            name: name.into(),
            flaw: flaw.map(String::from),
            values: values.iter().copied().map(rounded).collect(),
            memory_kib: result.memory_usage_byte.iter().map(|bytes| bytes / 1024).collect(),
            tree_kib: result.tree_memory_byte.filter(|_| !is_server).map(|bytes| bytes / 1024),
            faults: if is_server { Vec::new() } else { result.minor_faults.clone() },
            user: rounded(result.user.unwrap_or_default()),
            system: rounded(result.system.unwrap_or_default()),
        }
    }
}

fn metric(measure: Measure) -> Option<&'static str> {
    match measure {
        Measure::Wall => None,
        Measure::Stopwatch | Measure::Pause => Some("seconds:lower=seconds ([0-9.]+)"),
        Measure::Transactions => Some("tps:higher=tps = ([0-9.]+)"),
        Measure::Requests => Some(r"rps:higher=Requests/sec:\s+([0-9.]+)"),
        Measure::Latency => Some(r"p99:lower=99%\s+([0-9.]+)"),
        Measure::Growth => Some("growth:lower=growth ([0-9.]+)"),
    }
}

#[derive(Deserialize)]
struct Export {
    results: Vec<Exported>,
    #[serde(skip)]
    names: Vec<String>,
    #[serde(skip)]
    command: String,
}

#[derive(Deserialize)]
struct Exported {
    times: Vec<f64>,
    user: Option<f64>,
    system: Option<f64>,
    memory_usage_byte: Vec<u64>,
    minor_faults: Vec<u64>,
    tree_memory_byte: Option<u64>,
    active: bool,
    output_matches: Option<bool>,
    failure: Option<serde_json::Value>,
    #[serde(default)]
    metrics: BTreeMap<String, Metric>,
}

#[derive(Deserialize)]
struct Metric {
    values: Vec<f64>,
}
