//! What the profiler costs, how near it comes to the truth, and how it grows with a run's length.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

use super::{CC, Job, jq};
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::{Measure, Measurements};
use crate::harness::work_dir::{Tool, WorkDir};
use crate::inputs::{self, builds};

pub const COST: Job = Job {
    name: "profiler",
    about: "The jq job under the profiler and under heaptrack. The first table times whole \
        commands, with mishim's symbols, file and summary but without `heaptrack_print`. The second \
        times only jq, from inside. heaptrack leaves jq on glibc, and so does `--heap system`.",
    on_request: false,
    tools: &[CC, Tool { program: "heaptrack", package: "heaptrack" }],
    measure: cost,
};

pub const ACCURACY: Job = Job {
    name: "profiler-accuracy",
    about: "Five call sites of `equal_sites.c` each allocate 256,000,000 bytes, and only `kept_64` \
        keeps them. It is profiled five times with `--sample-bytes 64KiB` and once with `--exact`.",
    on_request: false,
    tools: &[CC],
    measure: accuracy,
};

pub const LENGTH: Job = Job {
    name: "profiler-length",
    about: "jq reads the 50 MB file once, and ten times over. The profile's file and the memory of \
        the runner and jq together should hardly differ.",
    on_request: false,
    tools: &[CC],
    measure: length,
};

const SITES: [&str; 5] =
    ["kept_64", "temporary_64", "temporary_16", "temporary_1024", "temporary_1000000"];
const BYTES_OF_EACH_SITE: f64 = 256e6;
const MODES: [(&str, &str); 2] =
    [("sampled", "mishim profile"), ("exact", "mishim profile --exact")];

fn cost(work: &WorkDir) -> Result<Measurements> {
    let jq = jq::Stock::find(work)?;
    let query = jq.query(work, 50)?;
    builds::program(work, "stopwatch", include_str!("../inputs/programs/stopwatch.c"), "-O2")?;
    let commands = [
        ("mishim run", "mishim run --"),
        ("sampled", "mishim profile -o jq.profile --"),
        ("exact", "mishim profile --exact -o jq.profile --"),
        ("exact, on glibc", "mishim profile --exact --heap system -o jq.profile --"),
        ("heaptrack", "heaptrack -o jq.heaptrack"),
    ];
    let whole = commands.map(|(name, start)| (name, format!("{start} {query}")));
    let whole = Compare::new("profiler", 16)
        .warming(jq::HEAP_MIB)
        .outputs_differ()
        .run_each(work, &whole)?;
    let inside = [commands[0], commands[1]];
    let inside = inside.map(|(name, start)| (name, format!("{start} ./stopwatch {query}")));
    let inside = Compare::new("profiler, jq's own time", 40)
        .warming(jq::HEAP_MIB)
        .measure(Measure::Stopwatch)
        .run_each(work, &inside)?;
    let heaptrack = machine::version(work, "heaptrack")?;
    Ok(Measurements::of([jq.software, heaptrack], [whole, inside]))
}

fn accuracy(work: &WorkDir) -> Result<Measurements> {
    let source = include_str!("../../shim-tests/support/programs/equal_sites.c");
    builds::program(work, "equal_sites", source, "-O1 -g -fomit-frame-pointer")?;
    let mut measurements = Measurements::default();
    for (mode, flag, runs) in [("sampled", "--sample-bytes 64KiB", 5), ("exact", "--exact", 1)] {
        let (mut worst_error, mut wrongly_live) = (0f64, 0);
        for _ in 0..runs {
            work.run(&format!("mishim profile {flag} -o sites.profile -- ./equal_sites"))?;
            let (allocated, live) = (by_site(work, "allocated")?, by_site(work, "live")?);
            let errors = allocated.values().map(|bytes| (bytes / BYTES_OF_EACH_SITE - 1.0).abs());
            worst_error = errors.fold(worst_error, f64::max);
            let wrong =
                live.iter().filter(|(site, bytes)| (**site == "kept_64") != (**bytes > 0.0));
            wrongly_live = wrongly_live.max(wrong.count());
        }
        measurements.note(format!("{mode}: worst error of a site, %"), 100.0 * worst_error);
        measurements
            .note(format!("{mode}: sites wrongly live or not at the end"), wrongly_live as f64);
    }
    Ok(measurements)
}

/// The bytes that the last profile credits to each of [`SITES`].
fn by_site(work: &WorkDir, metric: &str) -> Result<BTreeMap<&'static str, f64>> {
    let folded =
        work.run(&format!("mishim report sites.profile --format folded --metric {metric}"))?;
    let mut sites = BTreeMap::from(SITES.map(|site| (site, 0.0)));
    for line in folded.lines() {
        let (stack, bytes) = line.rsplit_once(' ').context("a folded line has no number")?;
        if let Some(sum) = sites.get_mut(stack.rsplit(';').next().unwrap_or_default()) {
            *sum += bytes.parse::<f64>()?;
        }
    }
    Ok(sites)
}

fn length(work: &WorkDir) -> Result<Measurements> {
    let jq = jq::Stock::find(work)?;
    let once = jq.query(work, 50)?;
    let ten_times = once.clone() + &format!(" {}", inputs::parcels(work, 50)?).repeat(9);
    let mut measurements = Measurements::of([jq.software], []);
    for (mode, profile) in MODES {
        let commands = [
            ("once", format!("{profile} -o once.profile -- {once}")),
            ("ten times", format!("{profile} -o ten.profile -- {ten_times}")),
        ];
        let compare = Compare::once(&format!("profiler length, {mode}")).outputs_differ();
        measurements.comparisons.push(compare.run_each(work, &commands)?);
        for (length, file) in [("once", "once.profile"), ("ten times", "ten.profile")] {
            let bytes = fs::metadata(work.path(file))?.len();
            measurements.note(format!("{mode}, {length}: file size, bytes"), bytes as f64);
        }
    }
    Ok(measurements)
}
