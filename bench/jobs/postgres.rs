//! PostgreSQL under pgbench, in a temporary cluster that listens only on a Unix socket.

use std::fs;

use anyhow::Result;

use super::{CC, Job};
use crate::harness::candidates::{self, BASELINE, Candidate, GLIBC, MISHIM, PG_JSON};
use crate::harness::compare::Compare;
use crate::harness::machine;
use crate::harness::record::{Measure, Measurements};
use crate::harness::work_dir::{Tool, WorkDir};
use crate::support::postgres::Cluster;

const TOOLS: &[Tool] = &[CC, Tool { program: "initdb", package: "postgresql" }];

pub const ALLOCATORS: Job = Job {
    name: "postgres",
    about: "`select row_to_json(j1)::jsonb from j1` on one text column: 1,025 rows of 0 to 1,024 \
        characters, 1,025 rows of 10 KiB, and 11 rows of 1 MiB. Each value repeats one letter. \
        Memory is the server's whole tree, by PSS.",
    on_request: false,
    tools: TOOLS,
    measure: |work| {
        let candidates = [candidates::all(work)?, vec![PG_JSON]].concat();
        measure(work, WITH_CAST, 15, &candidates)
    },
};

pub const ESCAPING: Job = Job {
    name: "pg-json",
    about: "`select row_to_json(j1) from j1`, without the cast: the 10 KiB rows, 20,000 strings of \
        0 to 15 characters, and 1,025 rows of 1 KiB in which every character needs an escape.",
    on_request: false,
    tools: TOOLS,
    measure: |work| measure(work, WITHOUT_CAST, 24, &[GLIBC, MISHIM, PG_JSON]),
};

struct Test {
    name: &'static str,
    /// The column's value in row `n`.
    value: &'static str,
    rows: u32,
    /// Enough for about a third of a second on the stock server.
    transactions: u32,
}

struct Series {
    query: &'static str,
    tests: [Test; 3],
}

const TEN_KIB: &str = "repeat('a', 10240)";

const WITH_CAST: Series = Series {
    query: "select row_to_json(j1)::jsonb from j1",
    tests: [
        Test { name: "postgres, 0-1 KiB", value: "repeat('a', n)", rows: 1025, transactions: 100 },
        Test { name: "postgres, 10 KiB", value: TEN_KIB, rows: 1025, transactions: 6 },
        Test { name: "postgres, 1 MiB", value: "repeat('a', 1048576)", rows: 11, transactions: 6 },
    ],
};

const WITHOUT_CAST: Series = Series {
    query: "select row_to_json(j1) from j1",
    tests: [
        Test { name: "no cast, 10 KiB", value: TEN_KIB, rows: 1025, transactions: 15 },
        Test {
            name: "no cast, short",
            value: "repeat('a', n % 16)",
            rows: 20000,
            transactions: 60,
        },
        Test {
            name: "no cast, escapes",
            value: r#"repeat(E'"\\\n\t\r"\\\001', 128)"#,
            rows: 1025,
            transactions: 30,
        },
    ],
};

fn measure(
    work: &WorkDir,
    series: Series,
    rounds: u32,
    candidates: &[Candidate],
) -> Result<Measurements> {
    let (cluster, inside) = cluster(work)?;
    inside.write("query.sql", series.query)?;
    inside.hand_over()?;
    let run = |test: &Test| {
        load(&cluster, test);
        let load = format!("pgbench -n -M prepared -t {} -f query.sql", test.transactions);
        let compare = Compare::new(test.name, rounds);
        if series.query == WITH_CAST.query { compare.profiled() } else { compare }
            .options(["--server", "postgres", "--ready", "pg_isready"])
            .measure(Measure::Transactions)
            .candidates(candidates.to_vec())
            .run(&inside, &load)
    };
    let comparisons = series.tests.iter().map(run).collect::<Result<Vec<_>>>()?;
    Ok(Measurements::of([machine::version(work, "postgres")?], comparisons))
}

/// A cluster, and a work directory inside it: the server's user may be unable to reach `outer`.
pub fn cluster(outer: &WorkDir) -> Result<(Cluster, WorkDir)> {
    let cluster = Cluster::create("UTF8");
    cluster.configure("shared_buffers = 128MB");
    cluster.configure("autovacuum = off");
    let mut work = WorkDir::open(cluster.folder(), &outer.runner(), outer.rounds)?;
    work.user = cluster.owner;
    work.variables = cluster.variables();
    work.variables.push(("MISHIM_CACHE_DIR", work.path("cache")));
    for library in
        [candidates::PLAIN_MIMALLOC, candidates::SNMALLOC, BASELINE].map(|it| it.allocator)
    {
        if outer.path(library).exists() {
            work.write(library, fs::read(outer.path(library))?)?;
        }
    }
    work.hand_over()?;
    Ok((cluster, work))
}

fn load(cluster: &Cluster, Test { value, rows, .. }: &Test) {
    let server = cluster.start(&["env"]);
    server.sql("drop table if exists j1");
    server.sql(&format!(
        "create table j1 as select {value} as a from generate_series(0, {rows} - 1) n"
    ));
    server.sql("vacuum freeze analyze j1");
    server.stop();
}
