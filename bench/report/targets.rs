//! Every target that the project has set itself, beside the figure that was measured.

use super::estimate::Bound::{self, AtLeast, AtMost};
use super::estimate::Estimate;
use super::memory;
use super::results::{Figure, Gap, REAL_PROGRAMS, Results};
use crate::harness::candidates::{
    BARE_PRELOAD, BASELINE, BOOST, BUILTIN_PAGES, COUNTERS, GLIBC, MISHIM, PG_JSON, PLAIN_MIMALLOC,
};
use crate::harness::record::Comparison;
use crate::jobs::latency;

pub struct Target {
    pub measure: String,
    pub bound: Bound,
    /// What follows each number.
    pub unit: &'static str,
    pub figure: Figure,
}

pub const TIMES: &str = "x";
pub const MILLISECONDS: &str = " ms";

pub fn groups(results: &Results) -> [(&'static str, Vec<Target>); 9] {
    [
        ("The shim, with its default settings", shim(results)),
        ("The promise", promise(results)),
        ("Memory", after_the_load(results)),
        ("Against the baseline", regressions(results)),
        ("With `--boost`", boosts(results)),
        ("Page faults and memory, with `--boost`", faults_and_memory(results)),
        ("With `--boost=builtin-pages`", builtin_pages(results)),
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

    /// A figure for each of these programs, or for none: a mean of some would mislead.
    fn each(&self, names: &[&'static str], figure: impl Fn(&Comparison) -> Figure) -> Figures {
        names.iter().map(|&name| Ok((name, figure(self.comparison(name)?)?))).collect()
    }

    /// A server's faults are not counted.
    fn without_servers(&self, mut names: Vec<&'static str>) -> Vec<&'static str> {
        names.retain(|name| !self.comparison(name).is_ok_and(|it| it.measure.is_rate()));
        names
    }

    /// The real programs that take more than 50 MiB on glibc.
    fn large_programs(&self) -> Result<Vec<&'static str>, Gap> {
        let sizes = self.each(&REAL_PROGRAMS, |run| run.usual_kib(GLIBC.name).map(Estimate::exact));
        Ok(sizes?.into_iter().filter(|(_, kib)| kib.value > 50.0 * 1024.0).map(|it| it.0).collect())
    }
}

type Figures = Result<Vec<(&'static str, Estimate)>, Gap>;

fn mean(figures: Figures) -> Figure {
    Ok(Estimate::geometric_mean(&figures?.into_iter().map(|it| it.1).collect::<Vec<_>>()))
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
    let speeds = results.each(&REAL_PROGRAMS, |run| run.speed(mishim, glibc));
    let lead = |name| {
        let figure = results.comparison(name).and_then(|run| run.lead(mishim));
        times(&format!("{name}: speed against the best rival"), AtLeast(1.0), figure)
    };
    let launches = results.comparison("ls, through the runner");
    let launch = launches.and_then(|run| run.extra_seconds("mishim run", "directly"));
    let launch = launch.map(|seconds| seconds.map(|it| it * 1e3));
    let memory = |name| {
        let measure = format!("{name}: memory against glibc");
        times(&measure, AtMost(1.05), results.memory(name, mishim, glibc))
    };
    let against_mimalloc = results.each(&REAL_PROGRAMS, |run| run.speed(mishim, mimalloc));
    let beyond_allowance = |run: &Comparison| {
        Ok(Estimate::exact((run.usual_faults(mishim)? - 1000.0) / run.usual_faults(mimalloc)?))
    };
    let faults = results.each(&results.without_servers(REAL_PROGRAMS.into()), beyond_allowance);
    vec![
        times(
            "real programs: speed against mimalloc 3.7.3, mean",
            AtLeast(1.0),
            mean(against_mimalloc),
        ),
        worst_program(
            "real programs: page faults less 1,000 against mimalloc 3.7.3, worst",
            AtMost(1.5),
            faults,
        ),
        speed("jq: speed against glibc", 1.15, "jq", mishim, glibc),
        speed("jq: speed against mimalloc 3.7.3", 0.98, "jq", mishim, mimalloc),
        times("jq: memory against mimalloc 3.7.3", AtMost(1.03), jq_memory),
        speed("loop: speed against mimalloc 3.7.3", 0.85, "loop", mishim, mimalloc),
        speed("loop: speed against mimalloc 3.7.3, further aim", 0.95, "loop", mishim, mimalloc),
        speed("loop with counters: speed against glibc", 1.0, "loop", COUNTERS.name, glibc),
        times("ls: time against glibc", AtMost(1.12), ls_time),
        Target { unit: " KiB", ..times("ls: extra memory", AtMost(512.0), ls_memory) },
        times("soak: growth of memory, worst setting", AtMost(1.05), growth),
        worst_program("real programs: speed against glibc, worst", AtLeast(0.98), speeds),
        speed("jq, many files: speed against glibc", 1.0, "jq, many files", mishim, glibc),
        speed("gcc, one line: speed against glibc", 1.0, "gcc, one line", mishim, glibc),
        speed("postgres, 0-1 KiB: speed against glibc", 1.0, "postgres, 0-1 KiB", mishim, glibc),
        speed("temporaries: speed against mimalloc 3.7.3", 0.85, "temporaries", mishim, mimalloc),
        lead("cross-thread loop"),
        lead("inherited blocks"),
        lead("cache of equal objects"),
        Target { unit: MILLISECONDS, ..times("mishim run: added time", AtMost(1.5), launch) },
        memory("jq"),
        memory("lua"),
        memory("python"),
    ]
}

fn promise(results: &Results) -> Vec<Target> {
    let noted = |name: &str, measure, bound, unit| {
        let measure = format!("{name}: {measure}");
        Target { figure: results.figure(&measure).map(Estimate::exact), measure, bound, unit }
    };
    let histories = |(name, least)| {
        [
            noted(name, "histories over the memory bounds", AtMost(0.0), ""),
            noted(name, "histories below 0.9x glibc's speed", AtMost(5.0), ""),
            noted(name, "speed against glibc, worst", AtLeast(0.7), TIMES),
            noted(name, "speed against mimalloc 3.7.3, mean", AtLeast(least), TIMES),
            noted(name, "at ten times the size, histories over the memory bounds", AtMost(0.0), ""),
            noted(name, "at ten times the size, speed against glibc, worst", AtLeast(0.7), TIMES),
        ]
    };
    let latency =
        latency::CASES.map(|case| noted(MISHIM.name, case.measure, AtMost(case.most), ""));
    [(MISHIM.name, 0.7), (BOOST.name, 0.85)]
        .into_iter()
        .flat_map(histories)
        .chain(latency)
        .collect()
}

fn after_the_load(results: &Results) -> Vec<Target> {
    let target = |rival| {
        let measure = format!("after the load: memory against {rival}, mean");
        times(&measure, AtMost(1.0), memory::against(results, rival))
    };
    let servers = memory::of_servers(results, MISHIM.name);
    let servers = times("servers after the load: memory against glibc", AtMost(0.7), servers);
    memory::RIVALS.map(target).into_iter().chain([servers]).collect()
}

fn regressions(results: &Results) -> Vec<Target> {
    let speed = |name| {
        let figure = results.speed(name, MISHIM.name, BASELINE.name);
        times(&format!("{name}: speed"), AtLeast(0.97), figure)
    };
    let speeds = results.each(&REAL_PROGRAMS, |run| run.speed(MISHIM.name, BASELINE.name));
    let all = times("real programs: speed, mean", AtLeast(0.97), mean(speeds));
    let faults = results.comparison("jq").and_then(|jq| jq.faults(MISHIM.name, BASELINE.name));
    let faults = times("jq: page faults", AtMost(1.0), faults);
    REAL_PROGRAMS.into_iter().map(speed).chain([all, faults]).collect()
}

fn boosts(results: &Results) -> Vec<Target> {
    let speed = |measure, least, comparison, other| {
        times(measure, AtLeast(least), results.speed(comparison, BOOST.name, other))
    };
    let mimalloc = PLAIN_MIMALLOC.name;
    let leads = || results.each(&REAL_PROGRAMS, |run| run.lead(BOOST.name));
    let speeds = |names| results.each(names, |run| run.speed(BOOST.name, GLIBC.name));
    let memory = results.each(&REAL_PROGRAMS, |run| run.memory(BOOST.name, mimalloc));
    let runtimes = mean(speeds(&["python", "g++", "php", "java"]));
    let against_mimalloc = results.each(&REAL_PROGRAMS, |run| run.speed(BOOST.name, mimalloc));
    let (mean_lead, further) = (mean(leads()), mean(leads()));
    let jq_memory = results.memory("jq", BOOST.name, mimalloc);
    vec![
        speed("jq: speed against mimalloc 3.7.3", 1.15, "jq", mimalloc),
        speed("jq: speed against glibc", 1.9, "jq", GLIBC.name),
        speed("jq: speed against the rebuilt jq", 1.0, "jq, rebuilt", "rebuilt jq"),
        speed("jq on one core: speed against mimalloc 3.7.3", 1.05, "jq, one core", mimalloc),
        times("real programs: speed against the best rival, mean", AtLeast(1.03), mean_lead),
        times(
            "real programs: speed against mimalloc 3.7.3, mean",
            AtLeast(1.05),
            mean(against_mimalloc),
        ),
        times("real programs: speed against the best rival, further aim", AtLeast(1.10), further),
        worst_program(
            "real programs: speed against glibc, worst",
            AtLeast(0.98),
            speeds(&REAL_PROGRAMS),
        ),
        times("python, g++, php and java: speed against glibc, mean", AtLeast(1.08), runtimes),
        speed("temporaries: speed against mimalloc 3.7.3", 1.0, "temporaries", mimalloc),
        worst_program("real programs: speed against the best rival, worst", AtLeast(0.97), leads()),
        times("jq: memory against mimalloc 3.7.3", AtMost(1.05), jq_memory),
        worst_program("real programs: memory against mimalloc 3.7.3, worst", AtMost(1.05), memory),
    ]
}

fn faults_and_memory(results: &Results) -> Vec<Target> {
    let (boost, glibc) = (BOOST.name, GLIBC.name);
    let faults = results.large_programs().and_then(|names| {
        results.each(&results.without_servers(names), |run| run.faults(boost, glibc))
    });
    let beyond_allowance = |run: &Comparison| {
        let allowance = 16.0 * 1024.0 / run.usual_kib(glibc)?;
        Ok(run.memory(boost, glibc)?.map(|ratio| ratio - allowance))
    };
    let memory = results.large_programs().and_then(|names| results.each(&names, beyond_allowance));
    let cargo = results.each(&["cargo check", "cargo build"], |run| run.memory(boost, glibc));
    vec![
        worst_program("above 50 MiB: page faults against glibc, worst", AtMost(0.25), faults),
        worst_program(
            "above 50 MiB: memory less 16 MiB against glibc, worst",
            AtMost(1.15),
            memory,
        ),
        worst_program("cargo: memory against stock, worst", AtMost(1.1), cargo),
    ]
}

/// The program that is furthest towards missing `bound`.
fn worst_program(measure: &str, bound: Bound, figures: Figures) -> Target {
    let mut ranked = match figures {
        Ok(figures) if figures.is_empty() => return times(measure, bound, Err(Gap::NotRun)),
        Ok(figures) => figures,
        Err(gap) => return times(measure, bound, Err(gap)),
    };
    ranked.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    let (name, figure) = match bound {
        AtLeast(_) => ranked[0],
        AtMost(_) => ranked[ranked.len() - 1],
    };
    times(&format!("{measure} ({name})"), bound, Ok(figure))
}

fn builtin_pages(results: &Results) -> Vec<Target> {
    let speed = || results.speed("cargo check", BUILTIN_PAGES.name, GLIBC.name);
    vec![
        times("cargo check: speed against stock", AtLeast(1.03), speed()),
        times("cargo check: speed against stock, further aim", AtLeast(1.08), speed()),
    ]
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
    targets.extend(python_profile(results));
    let ruby = results.time("profiler, ruby", "sampled", "alone");
    targets.push(times("ruby, sampled: time with the report", AtMost(1.15), ruby));
    targets.extend(accuracy_and_length(results, "sampled", 7.0));
    targets.extend(accuracy_and_length(results, "exact", 0.0));
    targets
}

fn python_profile(results: &Results) -> [Target; 3] {
    let sampled = || results.time("profiler, python", "sampled", "alone");
    let share = results.time("memray", "memray", "alone").and_then(|memray| {
        let added = (memray.value - 1.0).max(f64::MIN_POSITIVE);
        Ok(sampled()?.map(|ours| (ours - 1.0) / added))
    });
    let measure = "python: peak by function against memray, worst";
    let peak = results.figure(&format!("{measure}, %")).map(Estimate::exact);
    [
        times("python, sampled: time with the report", AtMost(1.10), sampled()),
        times("python, sampled: added time against memray's", AtMost(1.0 / 3.0), share),
        Target { unit: "%", ..times(measure, AtMost(10.0), peak) },
    ]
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
