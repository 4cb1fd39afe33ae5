//! The benchmark suite. docs/reference/benchmarks.md says how to run it and what it measures.

mod harness;
mod inputs;
mod jobs;
mod report;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../shim-tests/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use harness::record::Record;
use harness::work_dir::{self, WorkDir};
use harness::{interrupt, machine};
use jobs::Job;
use report::Results;
use support::RUNNER;

/// Measures mishim against other allocators and against its own targets
#[derive(Parser)]
#[command(bin_name = "cargo bench --", max_term_width = 100)]
struct Args {
    /// The jobs to run; without any, all that are not on request only
    #[arg(value_name = "JOB", value_parser = PossibleValuesParser::new(jobs::ALL.iter().map(|job| job.name)))]
    jobs: Vec<String>,
    /// Run this many rounds, in place of each job's own number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    rounds: Option<u32>,
    /// Keep inputs, rivals and results here [default: mishim-bench in Cargo's target folder]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Measure this mishim program, in place of the one that Cargo has just built
    #[arg(long, value_name = "FILE")]
    runner: Option<PathBuf>,
    /// An older mishim program, to measure as one more candidate wherever rivals are timed
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    instead: Instead,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(clap::Args)]
#[group(multiple = false, conflicts_with_all = ["jobs", "rounds"])]
struct Instead {
    /// List the jobs
    #[arg(long)]
    list: bool,
    /// Judge the saved results against the targets
    #[arg(long)]
    targets: bool,
    /// Write the saved results into bench/results/, and their summary into the manual
    #[arg(long)]
    publish: bool,
    /// Run the compatibility cases on each allocator, and rewrite their table in bench/results/
    #[arg(long)]
    compatibility: bool,
}

fn main() -> ExitCode {
    if !std::env::args_os().any(|argument| argument == "--bench") {
        eprintln!("The benchmarks run only under `cargo bench`.");
        return ExitCode::SUCCESS;
    }
    execute(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(args: &Args) -> Result<ExitCode> {
    let usual = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("mishim-bench");
    let folder = args.folder.as_deref().unwrap_or(&usual);
    match args.instead {
        Instead { list: true, .. } => jobs::ALL.iter().for_each(describe),
        Instead { targets: true, .. } => {
            let results = saved(folder)?;
            let place = folder.display();
            ensure!(!results.records.is_empty(), "{place} has no results; run a job first");
            print!("{}", report::targets_as_text(&results, true))
        }
        Instead { publish: true, .. } => report::publish(saved(folder)?)?,
        Instead { compatibility: true, .. } => {
            report::compatibility::publish(&WorkDir::open(folder, Path::new(RUNNER), None)?)?
        }
        _ => return run(args, folder),
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(job: &Job) {
    let when = if job.on_request { " (only on request)" } else { "" };
    println!("{}{when}\n    {}", job.name, job.about);
}

/// A missed target is a result. Only a job that could not be measured makes the run fail.
fn run(args: &Args, folder: &Path) -> Result<ExitCode> {
    let runner = args.runner.as_deref().unwrap_or(Path::new(RUNNER));
    let mut work = WorkDir::open(folder, runner, args.rounds)?;
    work.build = machine::build(runner)?;
    if let Some(older) = &args.baseline {
        work.baseline = Some(machine::build(older)?);
        work.install_baseline(older)?;
    }
    let chosen = |job: &&Job| match args.jobs.as_slice() {
        [] => !job.on_request,
        names => names.iter().any(|name| name == job.name),
    };
    let (mut records, mut failures) = (Vec::new(), Vec::new());
    interrupt::listen()?;
    for job in jobs::ALL.iter().filter(chosen) {
        match run_and_save(job, &work) {
            Ok(record) => records.push(record),
            Err(_) if interrupt::happened() => bail!("interrupted; the finished jobs are saved"),
            Err(error) => {
                eprintln!("error: {error:#}");
                failures.push(job.name);
            }
        }
    }
    print!("{}", report::targets_as_text(&Results::new(records), false));
    if failures.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("\nThese jobs failed, for the reasons above: {}", failures.join(" "));
    Ok(ExitCode::FAILURE)
}

fn run_and_save(job: &Job, work: &WorkDir) -> Result<Record> {
    eprintln!("\n==== {} ====", job.name);
    let start = Instant::now();
    let record = job.run(work)?;
    work_dir::write_whole(&result_file(&work.folder, job), record.line()?.as_bytes())?;
    eprintln!("{} took {:.0} s", job.name, start.elapsed().as_secs_f64());
    Ok(record)
}

fn result_file(folder: &Path, job: &Job) -> PathBuf {
    folder.join(format!("results/{}.json", job.name))
}

fn saved(folder: &Path) -> Result<Results> {
    let mut records = Vec::new();
    for job in jobs::ALL {
        records.extend(Record::read_all(&result_file(folder, job))?);
    }
    Ok(Results::new(records))
}
