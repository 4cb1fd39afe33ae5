//! jq on generated land parcels.

use anyhow::Result;

use super::{CC, CLANG, Job};
use crate::harness::candidates::{self, BOOST, GLIBC, MISHIM, PLAIN_MIMALLOC};
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::Measurements;
use crate::harness::work_dir::WorkDir;
use crate::inputs::{self, builds};

const QUERY: &str =
    ".features[] | select(.properties.TotalNetValue < 193000) | .properties.SitusCity";

/// A little more than jq needs for 50 MB.
pub const HEAP_MIB: usize = 512;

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
    pub fn find(work: &WorkDir) -> Result<Self> {
        let program = builds::stock_jq(work)?;
        let origin = if program == "jq" { "installed" } else { "built from the jq-src crate" };
        let software = format!("{} ({origin})", machine::version(work, program)?);
        eprintln!("Using {software}");
        work.write("query.jq", QUERY)?;
        Ok(Self { program, software })
    }

    pub fn query(&self, work: &WorkDir, megabytes: usize) -> Result<String> {
        Ok(format!("{} -f query.jq {}", self.program, inputs::parcels(work, megabytes)?))
    }
}

fn parcels(work: &WorkDir) -> Result<Measurements> {
    let jq = Stock::find(work)?;
    let stock = jq.query(work, 50)?;
    let allocators = Compare::new("jq", 16)
        .warming(HEAP_MIB)
        .candidates(candidates::all(work)?)
        .profiled()
        .run(work, &stock)?;
    let rebuilt = stock.replacen(jq.program, builds::rebuilt_jq(work)?, 1);
    let builds = Compare::new("jq, rebuilt", 16)
        .warming(HEAP_MIB)
        .candidates([GLIBC, BOOST])
        .run_each(work, &[("rebuilt jq", rebuilt), (BOOST.name, stock)])?;
    let clang = machine::version(work, "clang")?;
    Ok(Measurements::of([jq.software, clang], [allocators, builds]))
}

fn one_core(work: &WorkDir) -> Result<Measurements> {
    let jq = Stock::find(work)?;
    builds::plain_mimalloc(work)?;
    let comparison = Compare::new("jq, one core", 16)
        .warming(HEAP_MIB)
        .options(["--cpus", &machine::one_cpu()])
        .candidates([PLAIN_MIMALLOC, MISHIM, BOOST])
        .run(work, &jq.query(work, 50)?)?;
    Ok(Measurements::of([jq.software], [comparison]))
}

fn many_files(work: &WorkDir) -> Result<Measurements> {
    let jq = Stock::find(work)?;
    inputs::districts(work)?;
    let pipeline = format!("ls districts/* | xargs -P 2 -n 1 {} -f query.jq | sort", jq.program);
    let comparison = Compare::new("jq, many files", 30)
        .warming(64)
        .candidates(candidates::all(work)?)
        .profiled()
        .run(work, &shell_words::join(["sh", "-c", &pipeline]))?;
    Ok(Measurements::of([jq.software], [comparison]))
}

fn large(work: &WorkDir) -> Result<Measurements> {
    let jq = Stock::find(work)?;
    builds::plain_mimalloc(work)?;
    let comparison = Compare::new("jq, 500 MB", 8)
        .warming(10 * HEAP_MIB)
        .candidates([GLIBC, PLAIN_MIMALLOC, MISHIM, BOOST])
        .run(work, &jq.query(work, 500)?)?;
    Ok(Measurements::of([jq.software], [comparison]))
}
