//! Results as tables.

use super::estimate::{Bound, Estimate};
use super::results::{Figure, Gap, Results};
use super::statistics::median;
use super::table::Table;
use super::targets::{MILLISECONDS, TIMES, Target};
use crate::harness::candidates::{BARE_PRELOAD, BOOST, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::record::{Comparison, CpuShares, Measure, Measured};

pub fn targets<'a>(targets: impl IntoIterator<Item = &'a Target>) -> Table {
    let row = |Target { measure, bound, unit, figure }: &Target| {
        let (sign, limit) = match bound {
            Bound::AtLeast(least) => ('≥', least),
            Bound::AtMost(most) => ('≤', most),
        };
        let decimals = match *unit {
            TIMES => 2,
            MILLISECONDS => 1,
            _ => 0,
        };
        let verdict = figure.as_ref().map_or("", |&figure| bound.verdict(figure));
        let target = format!("{sign} {limit:.decimals$}{unit}");
        vec![measure.clone(), target, shown(figure, unit), verdict.into()]
    };
    Table::new(&["Measure", "Target", "Measured", "Verdict"], targets.into_iter().map(row))
}

pub fn missed_targets(groups: &[(&str, Vec<Target>)]) -> Table {
    let is_missed =
        |target: &&Target| target.figure.as_ref().is_ok_and(|it| !target.bound.allows(it.value));
    let rows = groups.iter().flat_map(|(title, group)| {
        let Table(rows) = targets(group.iter().filter(is_missed));
        rows.into_iter().skip(1).map(|row| [vec![title.to_string()], row].concat())
    });
    Table::new(&["Of", "Measure", "Target", "Measured", "Verdict"], rows)
}

/// Every timed comparison in which mishim's estimate is below glibc's, whatever its interval.
pub fn slower_than_glibc(results: &Results) -> Table {
    let row = |run: &Comparison| {
        let ours =
            [MISHIM, BOOST, BARE_PRELOAD].map(|it| (it.name, run.speed(it.name, GLIBC.name)));
        let slower = ours.iter().filter(|(_, speed)| speed.as_ref().is_ok_and(|it| it.value < 1.0));
        let cells: Vec<_> =
            slower.map(|(name, speed)| format!("`{name}` {}", shown(speed, TIMES))).collect();
        (!cells.is_empty()).then(|| vec![run.name.clone(), cells.join("; ")])
    };
    let timed = results.comparisons().filter(|run| run.measure.is_speed());
    Table::new(&["Workload", "Speed against glibc"], timed.filter_map(row))
}

pub fn overview(results: &Results) -> Table {
    let row = |run: &Comparison| {
        let rival = run.best_rival().unwrap_or("unknown".into());
        let figures = [
            run.speed(MISHIM.name, GLIBC.name),
            run.speed(BOOST.name, GLIBC.name),
            run.lead(BOOST.name),
            run.memory(BOOST.name, PLAIN_MIMALLOC.name),
        ];
        let [plain, boosted, lead, memory] = figures.map(|figure| shown(&figure, TIMES));
        vec![run.name.clone(), plain, boosted, rival, lead, memory]
    };
    let heading = [
        "Program",
        "mishim against glibc",
        "`--boost` against glibc",
        "Best rival",
        "`--boost` against it",
        "`--boost`: memory against mimalloc 3.7.3",
    ];
    Table::new(&heading, results.real_programs().map(row))
}

/// Servers are left out, because their faults are not counted.
pub fn faults_and_memory(results: &Results) -> Table {
    let row = |run: &Comparison| {
        let cell = |name| {
            let (faults, kib) = (run.usual_faults(name).ok()?, run.usual_kib(name).ok()?);
            Some(format!("{faults:.0} ({:.0})", kib / 1024.0))
        };
        let others = [PLAIN_MIMALLOC, MISHIM, BOOST].map(|it| cell(it.name).unwrap_or_default());
        Some([vec![run.name.clone(), cell(GLIBC.name)?], others.into()].concat())
    };
    let heading =
        ["Page faults (and peak MiB)", GLIBC.name, PLAIN_MIMALLOC.name, MISHIM.name, BOOST.name];
    let runs = results.real_programs().chain(results.comparison("temporaries").ok());
    Table::new(&heading, runs.filter_map(row))
}

pub fn cpu_shares(results: &Results) -> Table {
    let row = |run: &Comparison| {
        let CpuShares { allocator, paging } = run.cpu_shares?;
        let [allocator, paging] = [allocator, paging].map(|it| format!("{:.1}%", 100.0 * it));
        Some(vec![run.name.clone(), allocator, paging])
    };
    let heading = ["CPU time under mishim", "In the allocator", "In the kernel's paging"];
    Table::new(&heading, results.real_programs().filter_map(row))
}

pub fn comparison(run: &Comparison) -> Table {
    let (heading, show): (_, fn(f64) -> String) = match run.measure {
        Measure::Wall | Measure::Stopwatch => ("Time", milliseconds),
        Measure::Pause => ("Longest call", |seconds| format!("{:.2} ms", seconds * 1e3)),
        Measure::Transactions => ("Transactions a second", |rate| format!("{rate:.1}")),
        Measure::Requests => ("Requests a second", |rate| format!("{rate:.1}")),
        Measure::Latency => ("99th percentile", |milliseconds| format!("{milliseconds:.1} ms")),
        Measure::Growth => ("Growth", |growth| format!("{growth:.3}x")),
    };
    let row = |candidate: &Measured| {
        let reference = &run.candidates[0].name;
        let speed = match &candidate.flaw {
            Some(flaw) => flaw.clone(),
            None if candidate.name == *reference => "reference".into(),
            None => shown(&run.speed(&candidate.name, reference), TIMES),
        };
        vec![
            candidate.name.clone(),
            median(&candidate.values).map(show).unwrap_or_default(),
            speed,
            milliseconds(candidate.user),
            milliseconds(candidate.system),
            median(&candidate.memory()).map(mebibytes).unwrap_or_default(),
            candidate.tree_kib.map(|kib| mebibytes(kib as f64)).unwrap_or_default(),
            median(&candidate.faults()).map(|count| format!("{count:.0}")).unwrap_or_default(),
        ]
    };
    let heading =
        ["Candidate", heading, "Speed", "User", "System", "Memory", "Whole tree", "Page faults"];
    let mut table = Table::new(&heading, run.candidates.iter().map(row));
    if run.candidates.iter().all(|candidate| candidate.faults.is_empty()) {
        table.remove_columns(7..8);
    }
    if run.candidates.iter().all(|candidate| candidate.tree_kib.is_none()) {
        table.remove_columns(6..7);
    }
    if !run.measure.is_speed() {
        table.remove_columns(2..3);
    }
    table
}

pub fn figures<'a>(figures: impl Iterator<Item = (&'a String, &'a f64)>) -> Table {
    let row = |(name, value): (&String, &f64)| vec![name.clone(), value.to_string()];
    Table::new(&["Figure", "Value"], figures.map(row))
}

fn shown(figure: &Figure, unit: &str) -> String {
    let decimals = match unit {
        TIMES => 3,
        "%" | MILLISECONDS => 2,
        _ => 0,
    };
    match figure {
        Ok(Estimate { value, low, high }) if low == high => format!("{value:.decimals$}{unit}"),
        Ok(Estimate { value, low, high }) => {
            let coarse = decimals.min(2);
            format!("{value:.decimals$}{unit} ({low:.coarse$} to {high:.coarse$})")
        }
        Err(Gap::NotRun) => "not measured".into(),
        Err(Gap::Flawed(flaw)) => flaw.clone(),
    }
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.*} ms", if seconds > 0.0 && seconds < 0.01 { 2 } else { 0 }, seconds * 1e3)
}

fn mebibytes(kib: f64) -> String {
    format!("{:.1} MiB", kib / 1024.0)
}
