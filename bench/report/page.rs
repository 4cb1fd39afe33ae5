//! The page in bench/results/, with every table and target.

use std::collections::BTreeMap;

use super::results::Results;
use super::{memory, tables, targets};
use crate::harness::record::Record;
use crate::jobs::{self, Job};

pub fn in_full(results: &Results) -> String {
    let mut blocks = vec![
        "# Benchmark results".into(),
        "`cargo bench -- --publish` writes this page from [the raw data](benchmarks.jsonl). \
         [The manual](../../docs/reference/benchmarks.md) has the method."
            .into(),
        origins(results),
    ];
    blocks.push("## Real programs".into());
    blocks.push("![Speed against glibc for each real program](benchmarks.svg)".into());
    blocks.push(tables::overview(results).markdown());
    blocks.push(tables::faults_and_memory(results).markdown());
    blocks.push(tables::cpu_shares(results).markdown());
    blocks.extend(memory::summary(results).map(|table| table.markdown()));
    blocks.extend(["## Slower than glibc".into(), tables::slower_than_glibc(results).markdown()]);
    blocks.push("## Targets".into());
    blocks.extend([
        "### Missed".into(),
        tables::missed_targets(&targets::groups(results)).markdown(),
    ]);
    for (title, targets) in targets::groups(results) {
        blocks.extend([format!("### {title}"), tables::targets(&targets).markdown()]);
    }
    blocks.push("## Every job".into());
    for job in jobs::ALL {
        blocks.extend(section(job, results.records.iter().find(|record| record.job == job.name)));
    }
    joined(&blocks)
}

fn joined(blocks: &[String]) -> String {
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

/// One line, unless jobs were run on different days, machines or builds.
fn origins(results: &Results) -> String {
    let mut jobs_by_line = BTreeMap::<_, Vec<_>>::new();
    for record in &results.records {
        jobs_by_line.entry(record.origin()).or_default().push(record.job.as_str());
    }
    if let [line] = Vec::from_iter(jobs_by_line.keys())[..] {
        return format!("{line}.");
    }
    jobs_by_line
        .iter()
        .map(|(line, jobs)| format!("- **{}.** {line}.\n", jobs.join(", ")))
        .collect()
}

fn section(job: &Job, record: Option<&Record>) -> Vec<String> {
    let when = if job.on_request { " (on request)" } else { "" };
    let mut blocks = vec![format!("### {}{when}", job.name), job.about.into()];
    let Some(record @ Record { measurements, .. }) = record else { return blocks };
    if !measurements.software.is_empty() {
        blocks[1] += &format!(" It used {}.", measurements.software.join(" and "));
    }
    blocks.push(format!("{}.", record.origin()));
    for comparison in &measurements.comparisons {
        if measurements.comparisons.len() > 1 {
            blocks.push(format!("**{}**", comparison.name));
        }
        blocks.push(format!("```sh\n{}\n```", comparison.command));
        blocks.push(tables::comparison(comparison).markdown());
    }
    if !measurements.traces.is_empty() {
        blocks.push(format!("![Resident memory over time]({}.svg)", job.name));
        blocks.push(memory::table(&measurements.traces).markdown());
    }
    if !measurements.figures.is_empty() {
        blocks.push(tables::figures(measurements.figures.iter()).markdown());
    }
    blocks
}
