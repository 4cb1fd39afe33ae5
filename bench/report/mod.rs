//! Turning records into verdicts, tables and a plot.

mod estimate;
mod page;
mod plot;
mod results;
#[allow(dead_code, unused_imports, reason = "the runner uses the rest, and runs its tests")]
#[path = "../../src/runner/measure/statistics.rs"]
mod statistics;
mod tables;
mod targets;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::record::Record;
use crate::workshop::write_whole;
use results::Gap;
pub use results::Results;

pub fn targets_as_text(results: &Results, with_unmeasured: bool) -> String {
    let mut text = String::new();
    for (title, mut targets) in targets::groups(results) {
        targets.retain(|target| with_unmeasured || !matches!(target.figure, Err(Gap::NotRun)));
        if !targets.is_empty() {
            text += &format!("\n{}\n{}", title.replace('`', ""), tables::targets(&targets).text());
        }
    }
    text
}

/// Rewrites the docs from `saved`. A job that has no saved result keeps its published one.
pub fn publish(saved: Results) -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let [page, data, plot] =
        ["md", "jsonl", "svg"].map(|end| docs.join(format!("benchmarks.{end}")));
    let mut records = saved.records;
    records.retain(|record| record.job != "demo");
    records.extend(Record::read_all(&data)?);
    let results = Results::new(records);
    let old =
        fs::read_to_string(&page).with_context(|| format!("cannot read {}", page.display()))?;
    let files = [
        (page, page::updated(&old, &results)?),
        (data, results.records.iter().map(Record::line).collect::<Result<_>>()?),
        (plot, plot::speed_ups(&results)),
    ];
    for (path, content) in files {
        write_whole(&path, content.as_bytes())?;
        println!("Wrote {}", path.display());
    }
    Ok(())
}
