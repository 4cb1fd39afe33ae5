//! What the profiler costs, how near it comes to the truth, and how it grows with a run's length.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CC, Job, PYTHON3, jq};
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::{Measure, Measurements};
use crate::harness::work_dir::{Tool, WorkDir, output_of};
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

pub const PYTHON: Job = Job {
    name: "profiler-python",
    about: "A script that does little but make small objects runs alone, sampled, and under memray \
        with `--trace-python-allocators`. The times are of whole commands, with mishim's symbols, \
        file and summary but with no report of memray's. Then both tools give the peak by function \
        of a script in which four functions hold 100 to 160 MB each; mishim samples every 64 KiB.",
    on_request: false,
    tools: &[PYTHON3],
    measure: python,
};

pub const RUBY: Job = Job {
    name: "profiler-ruby",
    about: "The Ruby job runs alone, under `mishim run`, and sampled. The times are of whole \
        commands, with mishim's symbols, file and summary.",
    on_request: false,
    tools: &[Tool { program: "ruby", package: "ruby" }],
    measure: ruby,
};

const MEMRAY_VERSION: &str = "1.21.0";
const MEMRAY_RUN: &str =
    "memray/bin/python3 -m memray run -qf --aggregate --trace-python-allocators -o python.memray";
const HOLDERS: [&str; 4] = ["hold_strings", "hold_dicts", "hold_buffers", "hold_one_block"];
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
    sum_by_function(&folded, &SITES)
}

/// The bytes of the folded stacks that end in each of `functions`.
fn sum_by_function(
    folded: &str,
    functions: &[&'static str],
) -> Result<BTreeMap<&'static str, f64>> {
    let mut sites: BTreeMap<_, _> = functions.iter().map(|&site| (site, 0.0)).collect();
    for line in folded.lines() {
        let (stack, bytes) = line.rsplit_once(' ').context("a folded line has no number")?;
        if let Some(sum) = sites.get_mut(stack.rsplit(';').next().unwrap_or_default()) {
            *sum += bytes.parse::<f64>()?;
        }
    }
    Ok(sites)
}

fn python(work: &WorkDir) -> Result<Measurements> {
    work.cached("memray", MEMRAY_VERSION, || {
        work.run("python3 -m venv --clear memray")?;
        // Unlike a measured command, this needs the user's settings for the network.
        let mut pip = Command::new(work.path("memray/bin/pip"));
        output_of(pip.args(["install", "-q", &format!("memray=={MEMRAY_VERSION}")])).map(drop)
    })?;
    work.write("orders.py", include_str!("../inputs/programs/orders.py"))?;
    work.write("holders.py", include_str!("../inputs/programs/holders.py"))?;
    work.write("memray_peak.py", include_str!("../inputs/programs/memray_peak.py"))?;
    let commands = [
        ("alone", "memray/bin/python3"),
        ("sampled", "mishim profile -o python.profile -- memray/bin/python3"),
        ("memray", MEMRAY_RUN),
    ];
    let [alone, sampled, memray] =
        commands.map(|(name, start)| (name, format!("{start} orders.py 200000")));
    let ours = Compare::new("profiler, python", 16).run_each(work, &[alone.clone(), sampled])?;
    // It takes several times as long, so a few rounds settle the ratio.
    let theirs = Compare::new("memray", 3).run_each(work, &[alone, memray])?;
    let software = [machine::version(work, "python3")?, format!("memray {MEMRAY_VERSION}")];
    let mut measurements = Measurements::of(software, [ours, theirs]);

    work.run(&format!("{MEMRAY_RUN} holders.py"))?;
    let theirs = work.run("memray/bin/python3 memray_peak.py python.memray")?;
    let theirs = sum_by_function(&theirs, &HOLDERS)?;
    work.run("mishim profile --sample-bytes 64KiB -o python.profile -- python3 holders.py")?;
    let ours = work.run("mishim report python.profile --format folded --metric peak")?;
    let ours = sum_by_function(&ours, &HOLDERS)?;
    let differences = HOLDERS.map(|function| (ours[function] / theirs[function] - 1.0).abs());
    let worst = differences.into_iter().fold(0.0, f64::max);
    measurements.note("python: peak by function against memray, worst, %".into(), 100.0 * worst);
    Ok(measurements)
}

fn ruby(work: &WorkDir) -> Result<Measurements> {
    work.write("cities.rb", include_str!("../inputs/programs/cities.rb"))?;
    let script = format!("ruby cities.rb {}", inputs::parcels(work, 10)?);
    let starts = [
        ("alone", ""),
        ("mishim run", "mishim run -- "),
        ("sampled", "mishim profile -o ruby.profile -- "),
    ];
    let commands = starts.map(|(name, start)| (name, format!("{start}{script}")));
    let comparison = Compare::new("profiler, ruby", 16).run_each(work, &commands)?;
    Ok(Measurements::of([machine::version(work, "ruby")?], [comparison]))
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
