//! Our own loops, which do little but allocate.

use anyhow::Result;

use super::{CC, Job};
use crate::compare::Compare;
use crate::contenders::{self, COUNTERS, EVERYTHING, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::inputs::builds;
use crate::record::{Findings, Measure};
use crate::workshop::Workshop;

pub const LOOPS: Job = Job {
    name: "loops",
    about: "Blocks of 16 to 143 bytes in one thread; the same made in one thread and freed in \
        another; and blocks of 256 KiB to 16 MiB, each written in full.",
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
    measure: |workshop| soak(workshop, "soak", 4_000),
};

pub const LONG_SOAK: Job = Job {
    name: "soak-long",
    about: "The soak with 60,000 threads.",
    on_request: true,
    tools: &[CC],
    measure: |workshop| soak(workshop, "long soak", 60_000),
};

pub fn build(workshop: &Workshop) -> Result<()> {
    builds::program(workshop, "loops", include_str!("../programs/loops.c"), "-O2")
}

fn loops(workshop: &Workshop) -> Result<Findings> {
    build(workshop)?;
    let contenders = [contenders::everyone(workshop)?, vec![COUNTERS]].concat();
    let measure = |(name, rounds, command)| {
        Compare::new(name, rounds)
            .warming(128)
            .contenders(contenders.clone())
            .run(workshop, command)
    };
    let loops = [
        ("loop", 20, "./loops single 30"),
        ("cross-thread loop", 9, "./loops cross-thread 3"),
        ("large-block loop", 9, "./loops large 1.5"),
    ];
    Ok(Findings::of([], loops.into_iter().map(measure).collect::<Result<Vec<_>>>()?))
}

fn soak(workshop: &Workshop, name: &str, threads: u32) -> Result<Findings> {
    builds::program(workshop, "soak", include_str!("../programs/soak.c"), "-O2")?;
    builds::plain_mimalloc(workshop)?;
    let comparison = Compare::once(name)
        .measure(Measure::Growth)
        .contenders([GLIBC, PLAIN_MIMALLOC, MISHIM, EVERYTHING])
        .run(workshop, &format!("./soak {threads}"))?;
    Ok(Findings::of([], [comparison]))
}
