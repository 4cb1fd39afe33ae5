//! The real programs under this mishim and an older one.

use anyhow::{Result, ensure};

use super::{CC, Job, jq, postgres, programs};
use crate::harness::record::Measurements;
use crate::harness::work_dir::WorkDir;

pub const REAL_PROGRAMS: Job = Job {
    name: "regressions",
    about: "The real programs with default settings, under this mishim and the older one that \
        `--baseline` names, paired in each round. `cargo build` is left out.",
    on_request: true,
    tools: &[CC],
    measure,
};

const ROUNDS: u32 = 24;

fn measure(work: &WorkDir) -> Result<Measurements> {
    ensure!(work.has_baseline, "this job needs --baseline FILE");
    let rounds = work.rounds.or(Some(ROUNDS));
    let work = WorkDir { baseline_only: true, rounds, ..work.clone() };
    let mut all = Measurements::default();
    for job in [
        jq::PARCELS,
        jq::MANY_FILES,
        programs::SQLITE,
        programs::LUA,
        programs::XMLLINT,
        programs::PYTHON,
        programs::CLANG,
        programs::CARGO_CHECK,
        postgres::ALLOCATORS,
    ] {
        all.comparisons.extend(job.run(&work)?.measurements.comparisons);
    }
    Ok(all)
}
