//! Every target that the project has set itself, beside the figure that was measured.

use super::estimate::Bound::{self, AtLeast, AtMost};
use super::estimate::Estimate;
use super::memory;
use super::results::{Figure, Gap, REAL_PROGRAMS, Results};
use crate::harness::candidates::{
    BARE_PRELOAD, BASELINE, BOOST, COUNTERS, GLIBC, MISHIM, PG_JSON, PLAIN_MIMALLOC,
};
use crate::harness::compare::AGAINST_BASELINE;
use crate::harness::record::Comparison;

pub struct Target {
    pub measure: String,
    pub bound: Bound,
    /// What follows each number.
    pub unit: &'static str,
    pub figure: Figure,
}

pub const TIMES: &str = "x";

pub fn groups(results: &Results) -> [(&'static str, Vec<Target>); 6] {
    [
        ("The shim, with its default settings", shim(results)),
        ("Memory", after_the_load(results)),
        ("Against the baseline", regressions(results)),
        ("With `--boost`", boosts(results)),
        ("With `--boost=pg-json`", pg_json(results)),
        ("The profiler", profiler(results)),
    ]
}

fn times(measure: &str, bound: Bound, figure: Figure) -> Target {
    Target { measure: measure.into(), bound, unit: TIMES, figure }
}

impl Results {
    fn speed(&self, comparison: &str, name: &str, other: &str) -> Figure {
        self.comparison(comparison)?.speed(name, other)
    }

    /// How many times as long `name` takes as `other`.
    fn time(&self, comparison: &str, name: &str, other: &str) -> Figure {
        self.speed(comparison, other, name)
    }

    fn memory(&self, comparison: &str, name: &str, other: &str) -> Figure {
        self.comparison(comparison)?.memory(name, other)
    }

    /// A figure for every real program, or for none: a mean of some would mislead.
    fn for_real_programs(&self, figure: fn(&Comparison) -> Figure) -> Result<Vec<Estimate>, Gap> {
        REAL_PROGRAMS.iter().map(|name| figure(self.comparison(name)?)).collect()
    }
}

fn shim(results: &Results) -> Vec<Target> {
    let (mishim, glibc, mimalloc) = (MISHIM.name, GLIBC.name, PLAIN_MIMALLOC.name);
    let speed = |measure, least, comparison, name, other| {
        times(measure, AtLeast(least), results.speed(comparison, name, other))
    };
    let jq_memory = results.memory("jq", mishim, mimalloc);
    let ls_time = results.time("ls", BARE_PRELOAD.name, glibc);
    let ls_memory = results.comparison("ls").and_then(|ls| ls.extra_kib(BARE_PRELOAD.name, glibc));
    let growth = results.comparison("soak").and_then(Comparison::our_largest);
    vec![
        speed("jq: speed against glibc", 1.15, "jq", mishim, glibc),
        speed("jq: speed against mimalloc 3.7.3", 0.98, "jq", mishim, mimalloc),
        times("jq: memory against mimalloc 3.7.3", AtMost(1.03), jq_memory),
        speed("loop: speed against mimalloc 3.7.3", 0.85, "loop", mishim, mimalloc),
        speed("loop: speed against mimalloc 3.7.3, further aim", 0.95, "loop", mishim, mimalloc),
        speed("loop with counters: speed against glibc", 1.0, "loop", COUNTERS.name, glibc),
        times("ls: time against glibc", AtMost(1.12), ls_time),
        Target { unit: " KiB", ..times("ls: extra memory", AtMost(512.0), ls_memory) },
        times("soak: growth of memory, worst setting", AtMost(1.05), growth),
    ]
}

fn after_the_load(results: &Results) -> Vec<Target> {
    let target = |rival| {
        let measure = format!("after the load: memory against {rival}, mean");
        times(&measure, AtMost(1.0), memory::against(results, rival))
    };
    memory::RIVALS.map(target).into()
}

fn regressions(results: &Results) -> Vec<Target> {
    let speed = |run: &Comparison| {
        let measure = format!("{}: speed", run.name.strip_suffix(AGAINST_BASELINE)?);
        Some(times(&measure, AtLeast(0.97), run.speed(MISHIM.name, BASELINE.name)))
    };
    let jq = results.comparison(&format!("jq{AGAINST_BASELINE}"));
    let faults = jq.and_then(|jq| jq.faults(MISHIM.name, BASELINE.name));
    let faults = times("jq: page faults", AtMost(1.0), faults);
    results.comparisons().filter_map(speed).chain([faults]).collect()
}

fn boosts(results: &Results) -> Vec<Target> {
    let speed = |measure, least, comparison, other| {
        times(measure, AtLeast(least), results.speed(comparison, BOOST.name, other))
    };
    let mimalloc = PLAIN_MIMALLOC.name;
    let leads = || results.for_real_programs(|run| run.speed(BOOST.name, run.best_rival()));
    let memory = results.for_real_programs(|run| run.memory(BOOST.name, PLAIN_MIMALLOC.name));
    let mean_lead = leads().map(|leads| Estimate::geometric_mean(&leads));
    let jq_memory = results.memory("jq", BOOST.name, mimalloc);
    vec![
        speed("jq: speed against mimalloc 3.7.3", 1.15, "jq", mimalloc),
        speed("jq: speed against the rebuilt jq", 1.0, "jq, rebuilt", "rebuilt jq"),
        speed("jq on one core: speed against mimalloc 3.7.3", 1.05, "jq, one core", mimalloc),
        times("real programs: speed against the best rival, mean", AtLeast(1.05), mean_lead),
        worst_program("real programs: speed against the best rival, worst", AtLeast(0.97), leads()),
        speed("cargo check: speed against stock", 1.03, "cargo check", GLIBC.name),
        speed("cargo check: speed against stock, further aim", 1.08, "cargo check", GLIBC.name),
        times("jq: memory against mimalloc 3.7.3", AtMost(1.05), jq_memory),
        worst_program("real programs: memory against mimalloc 3.7.3, worst", AtMost(1.05), memory),
    ]
}

/// The real program that is furthest towards missing `bound`.
fn worst_program(measure: &str, bound: Bound, figures: Result<Vec<Estimate>, Gap>) -> Target {
    let mut ranked = match figures {
        Ok(figures) => REAL_PROGRAMS.into_iter().zip(figures).collect::<Vec<_>>(),
        Err(gap) => return times(measure, bound, Err(gap)),
    };
    ranked.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    let (name, figure) = match bound {
        AtLeast(_) => ranked[0],
        AtMost(_) => ranked[ranked.len() - 1],
    };
    times(&format!("{measure} ({name})"), bound, Ok(figure))
}

fn pg_json(results: &Results) -> Vec<Target> {
    let speed = |(test, least)| {
        let figure = results.speed(test, PG_JSON.name, GLIBC.name);
        times(&format!("{test}: speed against stock"), AtLeast(least), figure)
    };
    let targets = [
        ("postgres, 0-1 KiB", 1.4),
        ("postgres, 10 KiB", 1.4),
        ("postgres, 1 MiB", 1.4),
        ("no cast, 10 KiB", 3.0),
        ("no cast, short", 1.0),
        ("no cast, escapes", 1.0),
    ];
    targets.map(speed).into()
}

fn profiler(results: &Results) -> Vec<Target> {
    let running = results.time("profiler, jq's own time", "sampled", "mishim run");
    let whole = results.time("profiler", "sampled", "mishim run");
    let exact = || results.speed("profiler", "exact", "heaptrack");
    let mut targets = vec![
        times("sampled: jq's own time against mishim run", AtMost(1.03), running),
        times("sampled: time with the report", AtMost(1.10), whole),
        times("exact: speed against heaptrack", AtLeast(1.5), exact()),
        times("exact: speed against heaptrack, further aim", AtLeast(2.0), exact()),
    ];
    targets.extend(accuracy_and_length(results, "sampled", 7.0));
    targets.extend(accuracy_and_length(results, "exact", 0.0));
    targets
}

fn accuracy_and_length(results: &Results, mode: &str, percent: f64) -> [Target; 4] {
    let noted = |measure: &str, suffix, most, unit| {
        let figure = results.figure(&format!("{mode}: {measure}{suffix}")).map(Estimate::exact);
        Target { measure: format!("{mode}: {measure}"), bound: AtMost(most), unit, figure }
    };
    let size = |length| results.figure(&format!("{mode}, {length}: file size, bytes"));
    let tree = |length| results.comparison(&format!("profiler length, {mode}"))?.tree_kib(length);
    let growth = |read: &dyn Fn(&'static str) -> Result<f64, Gap>| {
        Ok(Estimate::exact(read("ten times")? / read("once")?))
    };
    [
        noted("worst error of a site", ", %", percent, "%"),
        noted("sites wrongly live or not at the end", "", 0.0, ""),
        times(&format!("{mode}, ten times as long: file size"), AtMost(2.0), growth(&size)),
        times(&format!("{mode}, ten times as long: memory"), AtMost(1.1), growth(&tree)),
    ]
}
