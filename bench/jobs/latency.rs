//! What housekeeping costs single calls.

use anyhow::Result;

use super::{CC, Job};
use crate::harness::candidates::{GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::record::Measurements;
use crate::harness::trace;
use crate::harness::work_dir::{WorkDir, output_of};

pub const LATENCY: Job = Job {
    name: "latency",
    about: "Four programs of `bench/inputs/programs/latency/` time their own calls by the thread's \
        CPU clock. Each figure is the median of five runs.",
    on_request: false,
    tools: &[CC],
    measure,
};

#[derive(Clone, Copy)]
pub struct Case {
    program: &'static str,
    pub measure: &'static str,
    pub most: f64,
}

const fn case(program: &'static str, measure: &'static str, most: f64) -> Case {
    Case { program, measure, most }
}

pub const CASES: [Case; 5] = [
    case("bystander_is_not_stalled", "a bystander's calls over 2 ms", 2.0),
    case("roomy_buffers_are_cheap", "ns to replace a roomy buffer", 400.0),
    case("scattered_teardown_is_smooth", "stalls over 2 ms in a teardown", 5.0),
    case("sleepers_slow_nobody", "time beside sleeping threads, %", 120.0),
    case("steady_cache_is_smooth", "stalls over 2 ms in a large cache", 5.0),
];

fn measure(work: &WorkDir) -> Result<Measurements> {
    let (root, mut measurements) = (env!("CARGO_MANIFEST_DIR"), Measurements::default());
    let mut allocators = trace::allocators(work)?;
    allocators.retain(|it| [GLIBC.name, PLAIN_MIMALLOC.name, MISHIM.name].contains(&it.name));
    for Case { program, measure, .. } in CASES {
        let mut compiler = work.command("cc");
        compiler.args(["-O1", "-fno-builtin", "-D_GNU_SOURCE", "-pthread", "-o", program]);
        compiler.arg(format!("-I{root}/shim-tests/support/include"));
        output_of(compiler.arg(format!("{root}/bench/inputs/programs/latency/{program}.c")))?;
        for allocator in &allocators {
            let run = |_| {
                Ok(output_of(&mut allocator.command(work, work.path(program)))?.trim().parse()?)
            };
            let mut figures = (0..5).map(run).collect::<Result<Vec<u32>>>()?;
            figures.sort_unstable();
            measurements.note(format!("{}: {measure}", allocator.name), figures[2].into());
        }
    }
    Ok(measurements)
}
