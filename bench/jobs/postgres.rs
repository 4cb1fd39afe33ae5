//! PostgreSQL under pgbench, in a temporary cluster that listens only on a Unix socket.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};

use anyhow::Result;
use tempfile::TempDir;

use super::{CC, Job};
use crate::compare::Compare;
use crate::contenders::{self, Contender, GLIBC, MISHIM, PG_JSON};
use crate::inputs::builds::PLAIN_MIMALLOC;
use crate::machine;
use crate::record::{Comparison, Findings, Measure};
use crate::workshop::{Tool, Workshop, output_of};

const NOBODY: u32 = 65534;
const TOOLS: &[Tool] = &[CC, Tool { program: "initdb", package: "postgresql" }];

pub const ALLOCATORS: Job = Job {
    name: "postgres",
    about: "`select row_to_json(j1)::jsonb from j1` on one text column: 1,025 rows of 0 to 1,024 \
        characters, 1,025 rows of 10 KiB, and 11 rows of 1 MiB. Each value repeats one letter. \
        Memory is the server's whole tree, by PSS.",
    on_request: false,
    tools: TOOLS,
    measure: |workshop| {
        let contenders = [contenders::everyone(workshop)?, vec![PG_JSON]].concat();
        measure(workshop, WITH_CAST, 15, &contenders)
    },
};

pub const ESCAPING: Job = Job {
    name: "pg-json",
    about: "`select row_to_json(j1) from j1`, without the cast: the 10 KiB rows, 20,000 strings of \
        0 to 15 characters, and 1,025 rows of 1 KiB in which every character needs an escape.",
    on_request: false,
    tools: TOOLS,
    measure: |workshop| measure(workshop, WITHOUT_CAST, 24, &[GLIBC, MISHIM, PG_JSON]),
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
    workshop: &Workshop,
    series: Series,
    rounds: u32,
    contenders: &[Contender],
) -> Result<Findings> {
    let cluster = Cluster::create(workshop)?;
    cluster.write("query.sql", series.query)?;
    let run = |test| cluster.measure(test, rounds, contenders);
    let comparisons = series.tests.iter().map(run).collect::<Result<Vec<_>>>()?;
    Ok(Findings::of([machine::version(workshop, "postgres")?], comparisons))
}

/// A workshop of its own, because a socket's path must be short, and because under root the job
/// runs as `nobody`, who may not be able to reach the usual one.
struct Cluster {
    workshop: Workshop,
    _folder: TempDir,
}

impl Cluster {
    fn create(outer: &Workshop) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("mishim-bench-").tempdir_in("/tmp")?;
        let mut workshop = Workshop::open(folder.path(), &outer.runner(), outer.rounds)?;
        workshop.user = rustix::process::geteuid().is_root().then_some(NOBODY);
        workshop.variables = vec![
            ("PGDATA", workshop.path("data")),
            ("PGHOST", workshop.path("data")),
            ("PGDATABASE", "postgres".into()),
            ("HOME", workshop.folder.clone()),
            ("MISHIM_CACHE_DIR", workshop.path("cache")),
        ];
        if outer.path(PLAIN_MIMALLOC).exists() {
            fs::copy(outer.path(PLAIN_MIMALLOC), workshop.path(PLAIN_MIMALLOC))?;
        }
        let cluster = Self { workshop, _folder: folder };
        for path in [".", "bin", "bin/mishim", PLAIN_MIMALLOC] {
            cluster.hand_over(path)?;
        }
        cluster.workshop.run("initdb --no-sync --auth=trust --encoding=UTF8 --locale=C")?;
        let settings = "listen_addresses = ''\nunix_socket_directories = '.'\n\
            autovacuum = off\nfsync = off\n";
        cluster.write("data/postgresql.auto.conf", settings)?;
        Ok(cluster)
    }

    /// Lets the job's user, and nobody else, use a file.
    fn hand_over(&self, relative: &str) -> Result<()> {
        let path = self.workshop.path(relative);
        if path.exists() {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
            chown(&path, self.workshop.user, self.workshop.user)?;
        }
        Ok(())
    }

    fn write(&self, relative: &str, content: &str) -> Result<()> {
        self.workshop.write(relative, content)?;
        self.hand_over(relative)
    }

    fn load(&self, Test { value, rows, .. }: &Test) -> Result<()> {
        let statements = format!(
            "drop table if exists j1\n\
             create table j1 as select {value} as a from generate_series(0, {rows} - 1) n\n\
             vacuum freeze analyze j1\n"
        );
        self.write("load.sql", &statements)?;
        let mut server = self.workshop.command("postgres");
        server.args(["--single", "-c", "exit_on_error=on", "postgres"]);
        output_of(server.stdin(fs::File::open(self.workshop.path("load.sql"))?)).map(drop)
    }

    fn measure(&self, test: &Test, rounds: u32, contenders: &[Contender]) -> Result<Comparison> {
        self.load(test)?;
        let load = format!("pgbench -n -M prepared -t {} -f query.sql", test.transactions);
        Compare::new(test.name, rounds)
            .options(["--server", "postgres", "--ready", "pg_isready"])
            .measure(Measure::Transactions)
            .contenders(contenders.to_vec())
            .run(&self.workshop, &load)
    }
}
