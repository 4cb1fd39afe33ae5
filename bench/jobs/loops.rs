//! Our own loops, which do little but allocate.

use anyhow::Result;

use super::{CC, Job};
use crate::harness::candidates::{self, COUNTERS, EVERYTHING, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::compare::Compare;
use crate::harness::record::{Measure, Measurements};
use crate::harness::work_dir::WorkDir;
use crate::inputs::builds;

pub const LOOPS: Job = Job {
    name: "loops",
    about: "Blocks of 16 to 143 bytes in one thread; the same made in one thread and freed in \
        another; blocks of up to 1,000 bytes that each thread leaves to the next (Larson's loop); \
        blocks of 256 KiB to 16 MiB, each written in full; and buffers of 8 KiB to 16 MiB, of which one byte is used.",
    on_request: false,
    tools: &[CC],
    measure: loops,
};

pub const SOAK: Job = Job {
    name: "soak",
    about: "4,000 threads come and go, free each other's blocks and fork, while the live heap keeps its \
        size. Growth is the mean resident memory in the last quarter of a run over that in the second.",
    on_request: false,
    tools: &[CC],
    measure: |work| soak(work, "soak", 4_000),
};

pub const LONG_SOAK: Job = Job {
    name: "soak-long",
    about: "The soak with 60,000 threads.",
    on_request: true,
    tools: &[CC],
    measure: |work| soak(work, "long soak", 60_000),
};

pub fn build(work: &WorkDir) -> Result<()> {
    builds::program(work, "loops", include_str!("../inputs/programs/loops.c"), "-O2")
}

fn loops(work: &WorkDir) -> Result<Measurements> {
    build(work)?;
    let candidates = [candidates::all(work)?, vec![COUNTERS]].concat();
    let measure = |(name, rounds, command)| {
        Compare::new(name, rounds).warming(128).candidates(candidates.clone()).run(work, command)
    };
    let loops = [
        ("loop", 20, "./loops single 30"),
        ("cross-thread loop", 9, "./loops cross-thread 3"),
        ("inherited blocks", 9, "./loops inherited 8"),
        ("cache of equal objects", 9, "./loops equal 3"),
        ("large-block loop", 9, "./loops large 1.5"),
        ("loop over barely used buffers", 9, "./loops roomy 1"),
    ];
    Ok(Measurements::of([], loops.into_iter().map(measure).collect::<Result<Vec<_>>>()?))
}

fn soak(work: &WorkDir, name: &str, threads: u32) -> Result<Measurements> {
    builds::program(work, "soak", include_str!("../inputs/programs/soak.c"), "-O2")?;
    builds::plain_mimalloc(work)?;
    let comparison = Compare::once(name)
        .measure(Measure::Growth)
        .candidates([GLIBC, PLAIN_MIMALLOC, MISHIM, EVERYTHING])
        .run(work, &format!("./soak {threads}"))?;
    Ok(Measurements::of([], [comparison]))
}
