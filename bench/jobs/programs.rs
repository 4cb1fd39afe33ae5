//! Stock programs that have no module of their own.

use anyhow::Result;

use super::{CC, Job};
use crate::harness::candidates::{
    self, BARE_PRELOAD, BOOST, BUILTIN_PAGES, GLIBC, JEMALLOC, MISHIM, PLAIN_MIMALLOC,
};
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::Measurements;
use crate::harness::work_dir::{Tool, WorkDir};
use crate::inputs::crates::{self, Crate};
use crate::inputs::{self, builds};

const ROUNDS: u32 = 16;

pub const SQLITE: Job = Job {
    name: "sqlite3",
    about: "sqlite3 loads 80,000 orders into memory, indexes them and runs three reports.",
    on_request: false,
    tools: &[CC, Tool { program: "sqlite3", package: "sqlite3" }],
    measure: |work| {
        work.write("orders.sql", include_str!("../inputs/programs/orders.sql"))?;
        let command = "sqlite3 -bail :memory: '.read orders.sql'";
        against_all(work, "sqlite3", command)
    },
};

pub const LUA: Job = Job {
    name: "lua",
    about: "Lua indexes every word of a 3 MB file by line and column.",
    on_request: false,
    tools: &[CC, super::LUA],
    measure: |work| against_all(work, "lua", &lua_command(work)?),
};

pub const XMLLINT: Job = Job {
    name: "xmllint",
    about: "xmllint parses a catalogue of 12 MB and answers an XPath query.",
    on_request: false,
    tools: &[CC, Tool { program: "xmllint", package: "libxml2-utils" }],
    measure: |work| {
        inputs::catalog(work)?;
        let command = "xmllint --xpath 'count(//book[price < 20])' catalog.xml";
        against_all(work, "xmllint", command)
    },
};

pub const CLANG: Job = Job {
    name: "clang",
    about: "clang compiles one file of jq's source with `-O2`.",
    on_request: false,
    tools: &[CC, super::CLANG],
    measure: |work| {
        crates::unpack(work, crates::JQ)?;
        let command = format!("clang -w -O2 -S {}/jv_parse.c -o -", builds::JQ_SOURCES);
        against_all(work, "clang", &command)
    },
};

pub const CARGO_CHECK: Job = Job {
    name: "cargo-check",
    about: "`cargo check` of semver 1.0.28 from clean. rustc keeps its own jemalloc whatever is \
        preloaded, but `builtin-pages` and the jemalloc rival's `MALLOC_CONF` both reach it. \
        The other packaged rivals are left out.",
    on_request: false,
    tools: &[CC],
    measure: |work| cargo(work, "cargo check", "check", crates::SEMVER, 40),
};

pub const CARGO_BUILD: Job = Job {
    name: "cargo-build",
    about: "`cargo build` of the same crate from clean.",
    on_request: false,
    tools: &[CC],
    measure: |work| cargo(work, "cargo build", "build", crates::SEMVER, ROUNDS),
};

pub const LARGER_CARGO_CHECK: Job = Job {
    name: "cargo-check-larger",
    about: "`cargo check` of regex-syntax 0.8.12, where starting rustc counts for less.",
    on_request: true,
    tools: &[CC],
    measure: |work| cargo(work, "cargo check, larger", "check", crates::REGEX_SYNTAX, 60),
};

pub const LS: Job = Job {
    name: "ls",
    about: "What a program that hardly allocates pays for a bare preload, and for being started by \
        `mishim run`.",
    on_request: false,
    tools: &[CC],
    measure: ls,
};

pub const TINY_GCC: Job = Job {
    name: "gcc-tiny",
    about: "gcc compiles one line of C, in processes that end soon after mimalloc starts.",
    on_request: false,
    tools: &[CC, Tool { program: "gcc", package: "gcc" }],
    measure: |work| {
        work.write("tiny.c", "int main(void) { return 0; }\n")?;
        brief(work, "gcc, one line", 200, "gcc -O2 -c tiny.c -o tiny.o")
    },
};

pub const SUBSHELLS: Job = Job {
    name: "subshells",
    about: "bash runs 300 command substitutions, each of which is a fork and little else.",
    on_request: false,
    tools: &[CC, Tool { program: "bash", package: "bash" }],
    measure: |work| {
        // `compare` takes a shell for a wrapper, and wants proof from a program that it runs.
        work.write("subshells.sh", "for turn in $(seq 300); do last=$(echo $turn); done\n")?;
        brief(work, "bash, subshells", 40, "bash subshells.sh")
    },
};

pub fn lua_command(work: &WorkDir) -> Result<String> {
    work.write("words.lua", include_str!("../inputs/programs/words.lua"))?;
    Ok(format!("lua5.4 words.lua {}", inputs::parcels(work, 3)?))
}

pub fn against_all(work: &WorkDir, name: &str, command: &str) -> Result<Measurements> {
    let program = command.split(' ').next().unwrap_or_default();
    let software = machine::version(work, program)?;
    let comparison = Compare::new(name, ROUNDS)
        .warming(256)
        .candidates(candidates::all(work)?)
        .profiled()
        .run(work, command)?;
    Ok(Measurements::of([software], [comparison]))
}

/// A command of short-lived processes, which shows what it costs to load the shim.
fn brief(work: &WorkDir, name: &str, rounds: u32, command: &str) -> Result<Measurements> {
    let program = command.split(' ').next().unwrap_or_default();
    let comparison = Compare::new(name, rounds)
        .candidates(candidates::among(work, &[GLIBC, PLAIN_MIMALLOC, MISHIM, BOOST])?)
        .run(work, command)?;
    Ok(Measurements::of([machine::version(work, program)?], [comparison]))
}

fn cargo(
    work: &WorkDir,
    name: &str,
    action: &str,
    source: Crate,
    rounds: u32,
) -> Result<Measurements> {
    crates::unpack_alone(work, source)?;
    // The variable keeps `cargo clean` away from a target folder that the user shares.
    let mut work = work.clone();
    work.variables.push(("CARGO_TARGET_DIR", work.path(source.name).join("target")));
    let crate_only = format!("--quiet --offline --manifest-path {}/Cargo.toml", source.name);
    let mut candidates =
        candidates::among(&work, &[GLIBC, PLAIN_MIMALLOC, JEMALLOC, MISHIM, BOOST])?;
    candidates.push(BUILTIN_PAGES);
    let comparison = Compare::new(name, rounds)
        .warming(256)
        .own_allocator()
        .preparing(format!("cargo clean {crate_only}"))
        .candidates(candidates)
        .profiled()
        .run(&work, &format!("cargo {action} {crate_only}"))?;
    Ok(Measurements::of([machine::version(&work, "cargo")?], [comparison]))
}

fn ls(work: &WorkDir) -> Result<Measurements> {
    builds::plain_mimalloc(work)?;
    work.run("mishim lib --install lib")?;
    let comparison = Compare::new("ls", 500)
        .candidates([GLIBC, PLAIN_MIMALLOC, BARE_PRELOAD])
        .run(work, "ls /")?;
    let launches = [("directly", "ls /".into()), ("mishim run", "mishim run -- ls /".into())];
    let launches = Compare::new("ls, through the runner", 500).run_each(work, &launches)?;
    Ok(Measurements::of([machine::version(work, "ls")?], [comparison, launches]))
}
