//! `mishim top`.

mod columns;
mod live;
mod screen;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use self::columns::Column;
use crate::runner::base::files::OutputFile;
use crate::runner::base::{http, output};
use crate::runner::os::proc;
use crate::runner::profile::monitor::{Monitor, Row, TOP_SITES, TopSite, prometheus};

const JSON_FORMAT: u32 = 1;
const NO_PROCESSES: &str = "None of your processes runs with counters or the profiler. Start one \
    with `mishim run --stats -- CMD` or `mishim profile -- CMD`. For a service, use \
    `mishim setup systemd --stats --write UNIT`: `setup --stats` keeps its counters on.";

#[derive(clap::Args)]
pub struct Args {
    /// Show only this process and its descendants
    #[arg(long)]
    pid: Option<u32>,
    /// Serve Prometheus's /metrics; a bare port is on loopback
    #[arg(long, value_name = "[HOST:]PORT", value_parser = http::parse_address, conflicts_with_all = ["once", "format", "output"])]
    listen: Option<SocketAddr>,
    /// Print once and exit; also implied by --format, -o and a pipe
    #[arg(long)]
    once: bool,
    /// What to print [default: text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The time between samples, over which rates are measured
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// The column to sort by; growth also ranks each profiled process's sites by theirs
    #[arg(long, value_name = "COLUMN", ignore_case = true, default_value = "bytes")]
    sort: Column,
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
    args.pid.map(proc::maps_for_user).transpose()?;
    if let Some(address) = args.listen {
        let server = http::Server::bind(address)?;
        let pages = vec![prometheus::page(Monitor::of_tree(args.pid), None)];
        output::warn(server.describe(&pages)?);
        match server.serve(pages)? {}
    }
    let prints = args.once || args.format.is_some() || args.output.is_some();
    if !prints && io::stdout().is_terminal() {
        return live::run(Monitor::of_tree(args.pid), args.interval, args.sort).map(|()| 0);
    }
    let file = args.output.as_deref().map(OutputFile::check).transpose()?;
    let text = once(args.pid, args.format.unwrap_or(Format::Text), args.interval, args.sort)?;
    match file {
        Some(file) => file.write(text.as_bytes())?,
        None => output::print(text)?,
    }
    Ok(0)
}

fn once(root: Option<u32>, format: Format, interval: Duration, sort: Column) -> Result<String> {
    let mut monitor = Monitor::of_tree(root);
    let mut rows = monitor.sample()?;
    let has_sites = format == Format::Json || format == Format::Text && sort == Column::Growth;
    let read_sites = |monitor: &mut Monitor, rows: &mut [Row]| {
        rows.iter_mut().filter(|_| has_sites).for_each(|it| it.sites = monitor.top_sites(it.pid));
    };
    // Prometheus works out rates for itself.
    if format != Format::Prometheus && !rows.is_empty() {
        let began = std::time::Instant::now();
        read_sites(&mut monitor, &mut rows);
        std::thread::sleep(interval.saturating_sub(began.elapsed()));
        rows = monitor.sample()?;
        read_sites(&mut monitor, &mut rows);
    }
    monitor.problems.iter().for_each(output::warn);
    sort.sort(&mut rows);
    if sort == Column::Growth {
        let sites = rows.iter_mut().filter_map(|row| row.sites.as_mut());
        sites.for_each(|it| it.sort_by_key(|site| std::cmp::Reverse(site.live_growth_bytes)));
    }
    Ok(match format {
        Format::Text => table(&rows),
        Format::Prometheus => prometheus::render(&rows, root, None),
        Format::Json => {
            format!("{:#}\n", serde_json::json!({"format": JSON_FORMAT, "processes": rows}))
        }
    })
}

fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return format!("{NO_PROCESSES}\n");
    }
    let head = [columns::totals(rows), Column::ALL.map(Column::heading).join(" ")];
    head.into_iter()
        .chain(rows.iter().map(|row| row.line(&Column::ALL)))
        .chain(rows.iter().flat_map(site_table))
        .map(|line| line + "\n")
        .collect()
}

fn site_table(row: &Row) -> Vec<String> {
    let Some(sites) = &row.sites else { return Vec::new() };
    let head = [format!("\nTop sites of {}, by growth", row.pid), TopSite::HEADING.to_owned()];
    head.into_iter().chain(sites.iter().take(TOP_SITES).map(TopSite::line)).collect()
}
