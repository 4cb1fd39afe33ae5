//! Stock programs other than jq and PostgreSQL.

use anyhow::Result;

use super::{CC, Job};
use crate::compare::Compare;
use crate::contenders::{self, BARE_PRELOAD, BOOST, GLIBC, JEMALLOC, MISHIM, PLAIN_MIMALLOC};
use crate::inputs::crates::{self, Crate};
use crate::inputs::{self, builds};
use crate::machine;
use crate::record::Findings;
use crate::workshop::{Tool, Workshop};

const ROUNDS: u32 = 30;

pub const SQLITE: Job = Job {
    name: "sqlite3",
    about: "sqlite3 loads 80,000 orders into memory, indexes them and runs three reports.",
    on_request: false,
    tools: &[CC, Tool { program: "sqlite3", package: "sqlite3" }],
    measure: |workshop| {
        workshop.write("orders.sql", include_str!("../programs/orders.sql"))?;
        let command = "sqlite3 -bail :memory: '.read orders.sql'";
        against_everyone(workshop, "sqlite3", command)
    },
};

pub const LUA: Job = Job {
    name: "lua",
    about: "Lua indexes every word of a 3 MB file by line and column.",
    on_request: false,
    tools: &[CC, super::LUA],
    measure: |workshop| against_everyone(workshop, "lua", &lua_command(workshop)?),
};

pub const XMLLINT: Job = Job {
    name: "xmllint",
    about: "xmllint parses a catalogue of 12 MB and answers an XPath query.",
    on_request: false,
    tools: &[CC, Tool { program: "xmllint", package: "libxml2-utils" }],
    measure: |workshop| {
        inputs::catalog(workshop)?;
        let command = "xmllint --xpath 'count(//book[price < 20])' catalog.xml";
        against_everyone(workshop, "xmllint", command)
    },
};

pub const PYTHON: Job = Job {
    name: "python",
    about: "Python loads 10 MB of parcels, groups and sorts them, and writes a quarter as JSON. \
        It keeps its own allocator for blocks of up to 512 bytes.",
    on_request: false,
    tools: &[CC, Tool { program: "python3", package: "python3" }],
    measure: |workshop| {
        workshop.write("cities.py", include_str!("../programs/cities.py"))?;
        let command = format!("python3 cities.py {}", inputs::parcels(workshop, 10)?);
        against_everyone(workshop, "python", &command)
    },
};

pub const CLANG: Job = Job {
    name: "clang",
    about: "clang compiles one file of jq's source with `-O2`.",
    on_request: false,
    tools: &[CC, super::CLANG],
    measure: |workshop| {
        crates::unpack(workshop, crates::JQ)?;
        let command = format!("clang -w -O2 -S {}/jv_parse.c -o -", builds::JQ_SOURCES);
        against_everyone(workshop, "clang", &command)
    },
};

pub const CARGO_CHECK: Job = Job {
    name: "cargo-check",
    about: "`cargo check` of semver 1.0.28 from clean. rustc keeps its own jemalloc whatever is \
        preloaded, but `builtin-pages` and the jemalloc rival's `MALLOC_CONF` both reach it. \
        The other packaged rivals are left out.",
    on_request: false,
    tools: &[CC],
    measure: |workshop| cargo(workshop, "cargo check", "check", crates::SEMVER, 60),
};

pub const CARGO_BUILD: Job = Job {
    name: "cargo-build",
    about: "`cargo build` of the same crate from clean.",
    on_request: false,
    tools: &[CC],
    measure: |workshop| cargo(workshop, "cargo build", "build", crates::SEMVER, ROUNDS),
};

pub const LARGER_CARGO_CHECK: Job = Job {
    name: "cargo-check-larger",
    about: "`cargo check` of regex-syntax 0.8.12, where starting rustc counts for less.",
    on_request: true,
    tools: &[CC],
    measure: |workshop| cargo(workshop, "cargo check, larger", "check", crates::REGEX_SYNTAX, 60),
};

pub const LS: Job = Job {
    name: "ls",
    about: "What a program that hardly allocates pays for a bare preload, and for being started by \
        `mishim run`.",
    on_request: false,
    tools: &[CC],
    measure: ls,
};

pub fn lua_command(workshop: &Workshop) -> Result<String> {
    workshop.write("words.lua", include_str!("../programs/words.lua"))?;
    Ok(format!("lua5.4 words.lua {}", inputs::parcels(workshop, 3)?))
}

fn against_everyone(workshop: &Workshop, name: &str, command: &str) -> Result<Findings> {
    let program = command.split(' ').next().unwrap_or_default();
    let software = machine::version(workshop, program)?;
    let comparison = Compare::new(name, ROUNDS)
        .warming(256)
        .contenders(contenders::everyone(workshop)?)
        .run(workshop, command)?;
    Ok(Findings::of([software], [comparison]))
}

fn cargo(
    workshop: &Workshop,
    name: &str,
    action: &str,
    source: Crate,
    rounds: u32,
) -> Result<Findings> {
    crates::unpack_alone(workshop, source)?;
    // The variable keeps `cargo clean` away from a target folder that the user shares.
    let mut workshop = workshop.clone();
    workshop.variables.push(("CARGO_TARGET_DIR", workshop.path(source.name).join("target")));
    let crate_only = format!("--quiet --offline --manifest-path {}/Cargo.toml", source.name);
    let mut contenders = contenders::everyone(&workshop)?;
    let kept = [GLIBC, PLAIN_MIMALLOC, JEMALLOC, MISHIM, BOOST].map(|contender| contender.name);
    contenders.retain(|contender| kept.contains(&contender.name));
    let comparison = Compare::new(name, rounds)
        .warming(256)
        .own_allocator()
        .preparing(format!("cargo clean {crate_only}"))
        .contenders(contenders)
        .run(&workshop, &format!("cargo {action} {crate_only}"))?;
    Ok(Findings::of([machine::version(&workshop, "cargo")?], [comparison]))
}

fn ls(workshop: &Workshop) -> Result<Findings> {
    builds::plain_mimalloc(workshop)?;
    workshop.run("mishim lib --install lib")?;
    let comparison = Compare::new("ls", 500)
        .contenders([GLIBC, PLAIN_MIMALLOC, BARE_PRELOAD])
        .run(workshop, "ls /")?;
    let launches = [("directly", "ls /".into()), ("mishim run", "mishim run -- ls /".into())];
    let launches = Compare::new("ls, through the runner", 500).run_each(workshop, &launches)?;
    Ok(Findings::of([machine::version(workshop, "ls")?], [comparison, launches]))
}
