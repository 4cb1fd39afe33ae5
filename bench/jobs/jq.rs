//! jq on generated land parcels.

use anyhow::Result;

use super::{CC, CLANG, Job};
use crate::compare::Compare;
use crate::contenders::{self, BOOST, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::inputs::{self, builds};
use crate::machine;
use crate::record::Findings;
use crate::workshop::Workshop;

const QUERY: &str =
    ".features[] | select(.properties.TotalNetValue < 193000) | .properties.SitusCity";

/// A little more than jq needs for 50 MB.
pub const HEAP_MIB: usize = 512;

pub const DEMO: Job = Job {
    name: "demo",
    about: "A short run of the jq job that needs only Rust and a C compiler.",
    on_request: true,
    tools: &[CC],
    measure: demo,
};

pub const PARCELS: Job = Job {
    name: "jq",
    about: "jq picks cities out of 50 MB of GeoJSON parcels. The rebuilt jq is 1.6, compiled as one \
        program with mimalloc 3.7.3 by `clang -O3 -flto -DNDEBUG`.",
    on_request: false,
    tools: &[CC, CLANG],
    measure: parcels,
};

pub const ONE_CORE: Job = Job {
    name: "jq-one-core",
    about: "The jq job pinned to one core, which leaves none for `fault-ahead`.",
    on_request: false,
    tools: &[CC],
    measure: one_core,
};

pub const MANY_FILES: Job = Job {
    name: "jq-files",
    about: "The same query on 24 files of 100 kB, with one jq process for each, two at a time.",
    on_request: false,
    tools: &[CC],
    measure: many_files,
};

pub const LARGE: Job = Job {
    name: "jq-500",
    about: "The jq job on 500 MB, which takes about 4 GiB of memory.",
    on_request: true,
    tools: &[CC],
    measure: large,
};

/// The ordinary jq and what the records say of it.
pub struct Stock {
    pub program: &'static str,
    pub software: String,
}

impl Stock {
    pub fn find(workshop: &Workshop) -> Result<Self> {
        let program = builds::stock_jq(workshop)?;
        let origin = if program == "jq" { "installed" } else { "built from the jq-src crate" };
        let software = format!("{} ({origin})", machine::version(workshop, program)?);
        eprintln!("Using {software}");
        workshop.write("query.jq", QUERY)?;
        Ok(Self { program, software })
    }

    pub fn query(&self, workshop: &Workshop, megabytes: usize) -> Result<String> {
        Ok(format!("{} -f query.jq {}", self.program, inputs::parcels(workshop, megabytes)?))
    }
}

fn demo(workshop: &Workshop) -> Result<Findings> {
    let jq = Stock::find(workshop)?;
    let comparison = Compare::new("demo", 8)
        .warming(HEAP_MIB)
        .contenders([GLIBC, MISHIM, BOOST])
        .run(workshop, &jq.query(workshop, 50)?)?;
    Ok(Findings::of([jq.software], [comparison]))
}

fn parcels(workshop: &Workshop) -> Result<Findings> {
    let jq = Stock::find(workshop)?;
    let stock = jq.query(workshop, 50)?;
    let rebuilt = stock.replacen(jq.program, builds::rebuilt_jq(workshop)?, 1);
    let allocators = Compare::new("jq", 16)
        .warming(HEAP_MIB)
        .contenders(contenders::everyone(workshop)?)
        .run(workshop, &stock)?;
    let builds = Compare::new("jq, rebuilt", 16)
        .warming(HEAP_MIB)
        .contenders([GLIBC, BOOST])
        .run_each(workshop, &[("rebuilt jq", rebuilt), (BOOST.name, stock)])?;
    let clang = machine::version(workshop, "clang")?;
    Ok(Findings::of([jq.software, clang], [allocators, builds]))
}

fn one_core(workshop: &Workshop) -> Result<Findings> {
    let jq = Stock::find(workshop)?;
    builds::plain_mimalloc(workshop)?;
    let comparison = Compare::new("jq, one core", 16)
        .warming(HEAP_MIB)
        .options(["--cpus", &machine::one_cpu()])
        .contenders([PLAIN_MIMALLOC, MISHIM, BOOST])
        .run(workshop, &jq.query(workshop, 50)?)?;
    Ok(Findings::of([jq.software], [comparison]))
}

fn many_files(workshop: &Workshop) -> Result<Findings> {
    let jq = Stock::find(workshop)?;
    inputs::districts(workshop)?;
    let pipeline = format!("ls districts/* | xargs -P 2 -n 1 {} -f query.jq | sort", jq.program);
    let comparison = Compare::new("jq, many files", 30)
        .warming(64)
        .contenders(contenders::everyone(workshop)?)
        .run(workshop, &shell_words::join(["sh", "-c", &pipeline]))?;
    Ok(Findings::of([jq.software], [comparison]))
}

fn large(workshop: &Workshop) -> Result<Findings> {
    let jq = Stock::find(workshop)?;
    builds::plain_mimalloc(workshop)?;
    let comparison = Compare::new("jq, 500 MB", 8)
        .warming(10 * HEAP_MIB)
        .contenders([GLIBC, PLAIN_MIMALLOC, MISHIM, BOOST])
        .run(workshop, &jq.query(workshop, 500)?)?;
    Ok(Findings::of([jq.software], [comparison]))
}
