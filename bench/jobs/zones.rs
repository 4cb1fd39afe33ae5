//! The routes that `free` can take in the Linux model of macOS zones.

use anyhow::Result;

use super::{CC, Job, LUA, jq, loops, programs};
use crate::compare::Compare;
use crate::contenders::Contender;
use crate::machine;
use crate::record::Findings;
use crate::workshop::Workshop;

const LABEL: &str = "Linux model of zone dispatch; not a macOS measurement";

pub const ROUTES: Job = Job {
    name: "zones",
    about: "The routes that `free` can take on macOS, modelled on Linux. `checked` stands for \
        interposing and is the fair reference for a zone; `off` is mishim's own route on Linux.",
    on_request: false,
    tools: &[CC, LUA],
    measure: routes,
};

const CONTENDERS: [Contender; 4] = [
    Contender { name: "checked", allocator: "mishim:zone-model=checked" },
    Contender { name: "zone-first", allocator: "mishim:zone-model=zone-first" },
    Contender { name: "zone-late", allocator: "mishim:zone-model=zone-late" },
    Contender { name: "off", allocator: "mishim" },
];

fn routes(workshop: &Workshop) -> Result<Findings> {
    loops::build(workshop)?;
    let jq = jq::Stock::find(workshop)?;
    let workloads = [
        ("loop", "./loops single 20".into()),
        ("loop in four threads", "./loops threads 16".into()),
        ("jq", jq.query(workshop, 10)?),
        ("lua", programs::lua_command(workshop)?),
    ];
    let measure = |(name, command): &(&str, String)| {
        Compare::new(&format!("{name} ({LABEL})"), 10)
            .warming(128)
            .contenders(CONTENDERS)
            .run(workshop, command)
    };
    let comparisons = workloads.iter().map(measure).collect::<Result<Vec<_>>>()?;
    Ok(Findings::of([jq.software, machine::version(workshop, "lua5.4")?], comparisons))
}
