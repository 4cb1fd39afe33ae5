//! Turning records into verdicts, tables and a plot.

pub mod compatibility;
mod estimate;
mod manual;
mod memory;
mod page;
mod plot;
mod results;
#[allow(dead_code, unused_imports, reason = "the runner uses the rest, and runs its tests")]
#[path = "../../src/runner/measure/statistics.rs"]
mod statistics;
#[allow(dead_code, reason = "the runner uses the rest")]
#[path = "../../src/runner/base/plot.rs"]
mod svg;
mod table;
mod tables;
mod targets;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::harness::record::Record;
use crate::harness::work_dir::write_whole;
use results::Gap;
pub use results::Results;
use table::Table;

pub fn targets_as_text(results: &Results, with_unmeasured: bool) -> String {
    let traced = results.records.iter().map(|record| &record.measurements.traces);
    let tables = traced.filter(|traces| !traces.is_empty()).map(|traces| memory::table(traces));
    let programs = [
        tables::overview(results),
        tables::faults_and_memory(results),
        tables::cpu_shares(results),
    ];
    let tables = programs.into_iter().chain(tables).chain(memory::summary(results));
    let mut text: String =
        tables.filter(Table::has_rows).map(|table| format!("\n{}", table.text())).collect();
    for (title, mut targets) in targets::groups(results) {
        targets.retain(|target| with_unmeasured || !matches!(target.figure, Err(Gap::NotRun)));
        if !targets.is_empty() {
            text += &format!("\n{}\n{}", title.replace('`', ""), tables::targets(&targets).text());
        }
    }
    text
}

/// Rewrites bench/results/ and the figures in the README and the manual. A job with no saved result keeps its
/// published one.
pub fn publish(saved: Results) -> Result<()> {
    let data = published("benchmarks.jsonl");
    let mut records = saved.records;
    records.extend(Record::read_all(&data)?);
    let results = Results::new(records);
    let mut files = vec![
        (published("benchmarks.md"), page::in_full(&results)),
        (data, results.records.iter().map(Record::line).collect::<Result<_>>()?),
        (published("benchmarks.svg"), plot::speed_ups(&results)),
    ];
    for (page, figures) in manual::pages(&results) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
        let old = fs::read_to_string(&path).with_context(|| format!("cannot read {page}"))?;
        files.push((path, manual::with_figures(&old, &figures).context(page)?));
    }
    for Record { job, measurements, .. } in &results.records {
        if !measurements.traces.is_empty() {
            files.push((published(&format!("{job}.svg")), memory::plot(&measurements.traces)));
        }
    }
    files.iter().try_for_each(|(path, content)| write(path, content))
}

fn published(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("bench/results").join(name)
}

fn write(path: &Path, content: &str) -> Result<()> {
    write_whole(path, content.as_bytes())?;
    println!("Wrote {}", path.display());
    Ok(())
}
