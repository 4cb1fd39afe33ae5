//! Every job: its name, what it needs, and the function that measures it.

mod cpp;
mod histories;
mod jq;
mod large_blocks;
pub mod latency;
mod loops;
mod memory;
mod postgres;
mod profiler;
mod programs;
mod puma;
mod runtimes;
mod services;
mod web;
mod zones;

use std::panic::catch_unwind;

use anyhow::{Result, anyhow, bail};

use crate::harness::record::{Measurements, Record};
use crate::harness::work_dir::{Tool, WorkDir};

pub struct Job {
    pub name: &'static str,
    /// One or more sentences of Markdown, for `--list` and the docs.
    pub about: &'static str,
    /// Whether it runs only when named.
    pub on_request: bool,
    pub tools: &'static [Tool],
    pub measure: fn(&WorkDir) -> Result<Measurements>,
}

pub const ALL: &[Job] = &[
    jq::PARCELS,
    jq::ONE_CORE,
    jq::MANY_FILES,
    jq::LARGE,
    programs::SQLITE,
    programs::LUA,
    programs::XMLLINT,
    runtimes::PYTHON,
    runtimes::PHP,
    runtimes::JAVA,
    runtimes::NODE,
    runtimes::RUBY,
    large_blocks::NUMPY,
    large_blocks::FRAMES,
    large_blocks::SORT,
    large_blocks::ZSTD,
    large_blocks::IMAGEMAGICK,
    cpp::Z3,
    cpp::YOSYS,
    cpp::CMAKE,
    cpp::CPPCHECK,
    runtimes::GXX,
    programs::CLANG,
    programs::CARGO_CHECK,
    programs::CARGO_BUILD,
    programs::LARGER_CARGO_CHECK,
    puma::PUMA,
    postgres::ALLOCATORS,
    postgres::ESCAPING,
    programs::LS,
    programs::TINY_GCC,
    programs::SUBSHELLS,
    loops::LOOPS,
    large_blocks::TEMPORARIES,
    loops::SOAK,
    loops::LONG_SOAK,
    histories::HISTORIES,
    latency::LATENCY,
    memory::CASES,
    services::SERVICES,
    web::WEB,
    memory::BURSTS,
    memory::POOL,
    memory::PAUSES,
    profiler::COST,
    profiler::ACCURACY,
    profiler::LENGTH,
    profiler::PYTHON,
    profiler::RUBY,
    zones::ROUTES,
];

const CC: Tool = Tool { program: "cc", package: "gcc" };
const CLANG: Tool = Tool { program: "clang", package: "clang" };
const LUA: Tool = Tool { program: "lua5.4", package: "lua5.4" };
const PYTHON3: Tool = Tool { program: "python3", package: "python3" };

impl Job {
    pub fn run(&self, work: &WorkDir) -> Result<Record> {
        let missing: Vec<_> = self.tools.iter().filter(|tool| !work.has(tool.program)).collect();
        if !missing.is_empty() {
            let programs: Vec<_> = missing.iter().map(|tool| tool.program).collect();
            let packages: Vec<_> = missing.iter().map(|tool| tool.package).collect();
            let (programs, packages) = (programs.join(" and "), packages.join(" "));
            bail!("this job needs {programs}; on Debian: sudo apt-get install {packages}");
        }
        // The fixtures that the tests share report a failure by panicking, and later jobs go on.
        let measured = catch_unwind(|| (self.measure)(work)).map_err(|_| anyhow!("the job failed"));
        Ok(Record::new(self.name, work, measured??))
    }
}
