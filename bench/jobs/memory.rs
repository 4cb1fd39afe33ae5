//! What the memory promise gains on the footprint cases, and what it costs in time.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::{CC, Job};
use crate::harness::candidates::{self, BOOST, Candidate, GLIBC, JEMALLOC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::compare::Compare;
use crate::harness::record::{Measure, Measurements};
use crate::harness::trace::{self, Running};
use crate::harness::work_dir::WorkDir;
use crate::inputs::builds;
use crate::support::cases::Case;

pub const CASES: Job = Job {
    name: "memory-cases",
    about: "Fifteen programs of `shim-tests/footprint/`, each run once and then left asleep for 12 s. \
        They were written to expose mishim's own faults, and mishim is tested against them. \
        Two call `malloc_trim`, which only glibc and mishim act on.",
    on_request: false,
    tools: &[CC],
    measure: cases,
};

pub const BURSTS: Job = Job {
    name: "bursts",
    about: "A program without threads fills 200 MiB, frees it all, and does so ten times without a \
        pause.",
    on_request: false,
    tools: &[CC],
    measure: bursts,
};

pub const POOL: Job = Job {
    name: "pool",
    about: "Workers take turns at requests that do nothing but allocate and free.",
    on_request: false,
    tools: &[CC],
    measure: pool,
};

pub const PAUSES: Job = Job {
    name: "pauses",
    about: "A cache of 280 MiB drops 19 entries in 20 and fills again. Each figure is a run's \
        longest single call by the wall clock, so it includes any wait for a core.",
    on_request: false,
    tools: &[CC],
    measure: pauses,
};

const CASE_NAMES: [&str; 15] = [
    "calloc_again_stays_untouched",
    "idle_after_bursts",
    "idle_threads_after_spike",
    "page_aligned_blocks",
    "parked_workers_grew_strings",
    "pool_threads_take_turns",
    "realloc_shrink_returns_tail",
    "shifting_sizes_with_survivors",
    "sleeping_pool_keeps_nothing",
    "sparse_buffers_after_spike",
    "sparse_buffers_among_small_blocks",
    "survivors_do_not_pin",
    "threads_free_and_exit",
    "trim_between_survivors",
    "trim_stays_trimmed",
];

fn cases(work: &WorkDir) -> Result<Measurements> {
    let traces = trace::measure_all(work, &CASE_NAMES, &trace::AT_DEFAULTS, 1, |name, run| {
        let mut command = run.allocator.command(work, Case::build("footprint", name).program);
        command.env("CASE_HOLD", "1").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut case = Running::start(&mut command)?;
        let mut lines = BufReader::new(case.0.stdout.take().context("no pipe")?).lines();
        let until_held = || {
            ensure!(lines.next().transpose()?.as_deref() == Some("held"), "the case failed");
            Ok(())
        };
        run.trace(case.0.id(), until_held, |()| Ok(()))
    })?;
    Ok(Measurements { traces, ..Measurements::default() })
}

fn candidates(work: &WorkDir) -> Result<Vec<Candidate>> {
    candidates::among(work, &[GLIBC, PLAIN_MIMALLOC, JEMALLOC, MISHIM, BOOST])
}

fn bursts(work: &WorkDir) -> Result<Measurements> {
    builds::program(work, "bursts", include_str!("../inputs/programs/bursts.c"), "-O2")?;
    let measure = |(name, size)| {
        let compare = Compare::new(name, 9).warming(256).candidates(candidates(work)?);
        compare.run(work, &format!("./bursts {size}"))
    };
    let sizes = [("bursts of 1 KiB blocks", 1 << 10), ("bursts of 1 MiB blocks", 1 << 20)];
    Ok(Measurements::of([], sizes.into_iter().map(measure).collect::<Result<Vec<_>>>()?))
}

fn pool(work: &WorkDir) -> Result<Measurements> {
    builds::program(work, "pool", include_str!("../inputs/programs/pool.c"), "-O2 -pthread")?;
    let measure = |threads| {
        let compare = Compare::new(&format!("pool of {threads} threads"), 9).warming(256);
        compare.candidates(candidates(work)?).run(work, &format!("./pool {threads}"))
    };
    Ok(Measurements::of([], [measure(8)?, measure(200)?]))
}

fn pauses(work: &WorkDir) -> Result<Measurements> {
    builds::program(work, "pauses", include_str!("../inputs/programs/pauses.c"), "-O2")?;
    let measure = |call| {
        let compare = Compare::new(&format!("longest {call}"), 9).measure(Measure::Pause);
        compare.warming(384).candidates(candidates(work)?).run(work, &format!("./pauses {call}"))
    };
    Ok(Measurements::of([], [measure("free")?, measure("malloc")?]))
}
