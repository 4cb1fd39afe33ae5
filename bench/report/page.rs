//! The generated part of docs/benchmarks.md.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::results::Results;
use super::{tables, targets};
use crate::jobs::{self, Job};
use crate::record::Record;

const MARKER: &str = "<!-- `cargo bench -- --publish` writes everything below this line. -->";

pub fn updated(old: &str, results: &Results) -> Result<String> {
    let (prose, _) = old.split_once(MARKER).with_context(|| format!("the page lacks {MARKER}"))?;
    let mut blocks = vec![format!("{prose}{MARKER}"), "## Machine".into(), machines(results)];
    blocks.push("## Real programs".into());
    blocks.push("![Speed against glibc for each real program](benchmarks.svg)".into());
    blocks.push(tables::overview(results).markdown());
    blocks.push("## Targets".into());
    for (title, targets) in targets::groups(results) {
        blocks.extend([format!("### {title}"), tables::targets(&targets).markdown()]);
    }
    blocks.push("## Every job".into());
    for job in jobs::ALL {
        blocks.extend(section(job, results.records.iter().find(|record| record.job == job.name)));
    }
    Ok(blocks.iter().map(|block| block.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n")
}

/// One line, unless jobs were run on different days or machines.
fn machines(results: &Results) -> String {
    let mut jobs_by_line = BTreeMap::<_, Vec<_>>::new();
    for Record { job, date, machine, .. } in &results.records {
        jobs_by_line
            .entry(format!("{machine}. Measured on {date}"))
            .or_default()
            .push(job.as_str());
    }
    if let [line] = Vec::from_iter(jobs_by_line.keys())[..] {
        return format!("{line}.");
    }
    jobs_by_line.iter().map(|(line, jobs)| format!("- {line}: {}.\n", jobs.join(", "))).collect()
}

fn section(job: &Job, record: Option<&Record>) -> Vec<String> {
    let when = if job.on_request { " (on request)" } else { "" };
    let mut blocks = vec![format!("### {}{when}", job.name), job.about.into()];
    let Some(Record { findings, .. }) = record else { return blocks };
    if !findings.software.is_empty() {
        blocks[1] += &format!(" Measured with {}.", findings.software.join(" and "));
    }
    for comparison in &findings.comparisons {
        if findings.comparisons.len() > 1 {
            blocks.push(format!("**{}**", comparison.name));
        }
        blocks.push(format!("```sh\n{}\n```", comparison.command));
        blocks.push(tables::comparison(comparison).markdown());
    }
    if !findings.figures.is_empty() {
        blocks.push(tables::figures(findings.figures.iter()).markdown());
    }
    blocks
}
