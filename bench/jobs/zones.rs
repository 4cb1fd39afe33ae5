//! The routes that `free` can take in the Linux model of macOS zones.

use anyhow::Result;

use super::{CC, Job, LUA, jq, loops, programs};
use crate::harness::candidates::Candidate;
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::Measurements;
use crate::harness::work_dir::WorkDir;

const LABEL: &str = "Linux model of zone dispatch; not a macOS measurement";

pub const ROUTES: Job = Job {
    name: "zones",
    about: "The routes that `free` can take on macOS, modelled on Linux. `checked` stands for \
        interposing and is the fair reference for a zone; `off` is mishim's own route on Linux.",
    on_request: false,
    tools: &[CC, LUA],
    measure: routes,
};

const CANDIDATES: [Candidate; 4] = [
    Candidate { name: "checked", allocator: "mishim:zone-model=checked" },
    Candidate { name: "zone-first", allocator: "mishim:zone-model=zone-first" },
    Candidate { name: "zone-late", allocator: "mishim:zone-model=zone-late" },
    Candidate { name: "off", allocator: "mishim" },
];

fn routes(work: &WorkDir) -> Result<Measurements> {
    loops::build(work)?;
    let jq = jq::Stock::find(work)?;
    let workloads = [
        ("loop", "./loops single 20".into()),
        ("loop in four threads", "./loops threads 16".into()),
        ("jq", jq.query(work, 10)?),
        ("lua", programs::lua_command(work)?),
    ];
    let measure = |(name, command): &(&str, String)| {
        Compare::new(&format!("{name} ({LABEL})"), 10)
            .warming(128)
            .candidates(CANDIDATES)
            .run(work, command)
    };
    let comparisons = workloads.iter().map(measure).collect::<Result<Vec<_>>>()?;
    Ok(Measurements::of([jq.software, machine::version(work, "lua5.4")?], comparisons))
}
