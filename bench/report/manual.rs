//! The tables for users, in the README and the manual. Targets and builds stay in bench/results/.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::estimate::Estimate;
use super::memory;
use super::results::{Figure, REAL_PROGRAMS, Results};
use super::table::Table;
use crate::harness::candidates::{BOOST, Candidate, GLIBC, JEMALLOC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::record::Comparison;

const BEGIN: &str = "<!-- published figures -->";
const END: &str = "<!-- end -->";
const CANDIDATES: [Candidate; 4] = [MISHIM, BOOST, PLAIN_MIMALLOC, JEMALLOC];

/// Each page, with what goes between its markers.
pub fn pages(results: &Results) -> [(&'static str, String); 3] {
    let web = results.records.iter().find(|record| record.job == "memory-web");
    let benchmarks = [
        machines(results),
        headline(results).markdown(),
        programs(results).markdown(),
        losses(results).markdown(),
    ];
    [
        ("README.md", headline(results).markdown()),
        ("docs/reference/benchmarks.md", benchmarks.join("\n")),
        (
            "docs/guide/cutting-memory.md",
            web.map(|it| memory::table(&it.measurements.traces).markdown()).unwrap_or_default(),
        ),
    ]
}

pub fn with_figures(page: &str, figures: &str) -> Result<String> {
    let (before, rest) = page.split_once(BEGIN).with_context(|| format!("no {BEGIN}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("no {END}"))?;
    Ok(format!("{before}{BEGIN}\n\n{figures}\n{END}{after}"))
}

fn machines(results: &Results) -> String {
    let all: BTreeSet<_> = results.records.iter().map(|it| it.machine.as_str()).collect();
    format!("Measured on {}.\n", Vec::from_iter(all).join("; and on "))
}

fn shown(figure: Figure) -> String {
    match figure {
        Ok(Estimate { value, low, high }) if low == high => format!("{value:.2}"),
        Ok(Estimate { value, low, high }) => format!("{value:.2} ({low:.2}–{high:.2})"),
        Err(_) => "none".into(),
    }
}

fn headline(results: &Results) -> Table {
    let mean = |figure: &dyn Fn(&Comparison) -> Figure| {
        let each = REAL_PROGRAMS.iter().map(|name| figure(results.comparison(name)?));
        Ok(Estimate::geometric_mean(&each.collect::<Result<Vec<_>, _>>()?))
    };
    let row = |Candidate { name, .. }| {
        let figures = [
            results.comparison("jq").and_then(|run| run.speed(name, GLIBC.name)),
            mean(&|run| run.speed(name, GLIBC.name)),
            mean(&|run| run.memory(name, GLIBC.name)).map(|it| Estimate::exact(it.value)),
            memory::of_servers(results, name),
        ];
        [name.into()].into_iter().chain(figures.map(shown)).collect()
    };
    let all = format!("Speed, {} programs", REAL_PROGRAMS.len());
    let heading =
        ["glibc = 1", "Speed, jq", &all, "Their peak memory", "Servers' memory after load"];
    Table::new(&heading, CANDIDATES.into_iter().map(row))
}

fn programs(results: &Results) -> Table {
    let row = |run: &Comparison| {
        let speeds = CANDIDATES.map(|it| shown(run.speed(it.name, GLIBC.name)));
        let mib = |it: Candidate| {
            run.usual_kib(it.name).map_or("none".into(), |kib| format!("{:.0}", kib / 1024.0))
        };
        let peaks = [GLIBC, MISHIM, BOOST].map(mib).join("/");
        [run.name.clone()].into_iter().chain(speeds).chain([peaks]).collect()
    };
    let names = CANDIDATES.map(|it| it.name);
    let heading = [&["Speed, glibc = 1"], &names[..], &["Peak MiB: glibc/mishim/boost"]].concat();
    Table::new(&heading, results.real_programs().map(row))
}

/// Every other timed comparison in which mishim's whole interval is below glibc.
fn losses(results: &Results) -> Table {
    let others = results
        .comparisons()
        .filter(|run| run.measure.is_speed() && !REAL_PROGRAMS.contains(&&*run.name));
    let row = |run: &Comparison| {
        let ours = run.candidates.iter().find(|it| it.name.starts_with(MISHIM.name))?;
        let speed = run.speed(&ours.name, GLIBC.name).ok().filter(|it| it.high < 1.0)?;
        Some(vec![run.name.clone(), shown(Ok(speed))])
    };
    Table::new(&["Other clear losses", "Speed, glibc = 1"], others.filter_map(row))
}
