//! `mishim top`.

mod live;
mod monitor;
mod prometheus;
mod row;
mod screen;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use self::monitor::Monitor;
use self::row::{Column, Row};
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;

const JSON_FORMAT: u32 = 1;
const TOP_SITES: usize = 10;
const NO_PROCESSES: &str = "None of your processes runs with counters or the profiler. Start one \
    with `mishim run --stats -- CMD` or `mishim profile -- CMD`.";

#[derive(clap::Args)]
pub struct Args {
    /// Print once and exit; also implied by --format, -o and a pipe
    #[arg(long)]
    once: bool,
    /// What to print [default: text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The time between samples, over which rates are measured
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Replace this file in one step, in place of printing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Prometheus,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    let seconds = seconds.filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected from 0.1 to 3600 seconds")
}

pub fn execute(args: Args) -> Result<i32> {
    let prints = args.once || args.format.is_some() || args.output.is_some();
    if !prints && io::stdout().is_terminal() {
        return live::run(args.interval).map(|()| 0);
    }
    let file = args.output.as_deref().map(OutputFile::check).transpose()?;
    let text = once(args.format.unwrap_or(Format::Text), args.interval)?;
    match file {
        Some(file) => file.write(text.as_bytes())?,
        None => output::print(text)?,
    }
    Ok(0)
}

fn once(format: Format, interval: Duration) -> Result<String> {
    let mut monitor = Monitor::default();
    let mut rows = monitor.sample()?;
    // Prometheus works out rates for itself.
    if format != Format::Prometheus && !rows.is_empty() {
        std::thread::sleep(interval);
        rows = monitor.sample()?;
    }
    monitor.problems.iter().for_each(output::warn);
    Column::Bytes.sort(&mut rows);
    Ok(match format {
        Format::Text => table(&rows),
        Format::Prometheus => prometheus::render(&rows),
        Format::Json => {
            rows.iter_mut().for_each(|row| row.sites = monitor.top_sites(row.pid));
            format!("{:#}\n", serde_json::json!({"format": JSON_FORMAT, "processes": rows}))
        }
    })
}

fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return format!("{NO_PROCESSES}\n");
    }
    let head = [row::totals(rows), Column::ALL.map(Column::heading).join(" ")];
    head.into_iter()
        .chain(rows.iter().map(|row| row.line(&Column::ALL)))
        .map(|line| line + "\n")
        .collect()
}
