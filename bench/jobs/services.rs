//! Real servers through load, eviction and idleness. Each listens only on a Unix socket.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::{CC, Job, PYTHON3, postgres};
use crate::harness::clients::{Http, in_parallel};
use crate::harness::machine;
use crate::harness::record::{Measurements, Trace};
use crate::harness::trace::{self, Run, Running};
use crate::harness::work_dir::{Tool, WorkDir};
use crate::inputs;
use crate::support::postgres::Server;
use crate::support::scratch;

pub const SERVICES: Job = Job {
    name: "memory-servers",
    about: "A threaded Python service caches what 32 connections ask for in 20,000 requests, and \
        evicts nine tenths of it. PostgreSQL runs prepared statements and reports for 12 pooled \
        connections, which then `discard all`. nginx compresses for 600 slow clients, of which 19 in 20 \
        leave. Each is then idle for 12 s, but for one health check a second.",
    on_request: false,
    tools: &[
        CC,
        PYTHON3,
        Tool { program: "initdb", package: "postgresql" },
        Tool { program: "/usr/sbin/nginx", package: "nginx-light" },
    ],
    measure,
};

struct Service(&'static str, fn(&WorkDir, Run) -> Result<Trace>);

impl AsRef<str> for Service {
    fn as_ref(&self) -> &str {
        self.0
    }
}

fn measure(work: &WorkDir) -> Result<Measurements> {
    work.write("documents.py", include_str!("../inputs/programs/documents.py"))?;
    let services = [
        Service("Python service", python),
        Service("PostgreSQL", postgresql),
        Service("nginx", nginx),
    ];
    let rounds = work.rounds.unwrap_or(3);
    let traces =
        trace::measure_all(work, &services, &trace::AT_DEFAULTS, rounds, |service, run| {
            service.1(work, run)
        })?;
    let versions = ["python3", "postgres", "/usr/sbin/nginx"].map(|it| machine::version(work, it));
    let software = versions.into_iter().collect::<Result<_>>()?;
    Ok(Measurements { software, traces, ..Measurements::default() })
}

fn python(work: &WorkDir, run: Run) -> Result<Trace> {
    const CONNECTIONS: u64 = 32;
    const REQUESTS: u64 = 20_000;
    let folder = scratch();
    let socket = folder.path().join("socket");
    let server =
        Running::start(run.allocator.command(work, "python3").arg("documents.py").arg(&socket))?;
    Http::await_server(&socket)?;
    let load = || {
        let mut connections = in_parallel(0..CONNECTIONS, |seed| {
            let (mut http, mut random) = (Http::connect(&socket)?, fastrand::Rng::with_seed(seed));
            for _ in 0..REQUESTS / CONNECTIONS {
                // A few documents are popular, and most are asked for once.
                let document = format!("/documents/{:.0}", 60_000.0 * random.f64().powi(3));
                http.get(if random.u32(..200) == 0 { "/report" } else { &document })?;
            }
            Ok(http)
        })?;
        connections[0].get("/evict")?;
        Ok(connections)
    };
    run.trace(server.0.id(), load, |connections| {
        connections.rotate_left(1);
        connections[0].get("/health")
    })
}

fn nginx(work: &WorkDir, run: Run) -> Result<Trace> {
    let folder = scratch();
    fs::write(folder.path().join("nginx.conf"), include_str!("../inputs/programs/nginx.conf"))?;
    let download = folder.path().join("parcels.json");
    fs::copy(work.path(inputs::parcels(work, 10)?), &download)?;
    // Under root, the worker runs as `nobody`.
    for path in [folder.path(), &download] {
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    let mut command = run.allocator.command(work, "/usr/sbin/nginx");
    command
        .current_dir(&folder)
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(folder.path());
    let (server, socket) = (Running::start(&mut command)?, folder.path().join("socket"));
    Http::await_server(&socket)?;
    let load = || {
        let begin_download = |_| {
            let mut http = Http::connect(&socket)?;
            http.begin("/parcels.json").map(|_| http)
        };
        let clients = (0..600).map(begin_download).collect::<Result<Vec<_>>>()?;
        let staying: Vec<_> = clients.into_iter().step_by(20).collect();
        Http::connect(&socket)?.get("/health")?;
        Ok(staying)
    };
    run.trace(server.0.id(), load, |_| Http::connect(&socket)?.get("/health"))
}

fn postgresql(work: &WorkDir, run: Run) -> Result<Trace> {
    let (cluster, inside) = postgres::cluster(work)?;
    let loader = cluster.start(&["env"]);
    loader.sql(
        "create table orders as select n id, n * 7919 % 20000 customer, n % 997 amount, \
         repeat(md5(n::text), 1 + n % 5) note from generate_series(1, 100000) n; \
         alter table orders add primary key (id); analyze orders",
    );
    loader.stop();
    let server = cluster.start(&run.allocator.prefix_within(work, &inside));
    let load = || {
        in_parallel(0..12, |_| {
            let mut session = Session::open(&server)?;
            session.run(include_str!("../inputs/programs/reports.sql"))?;
            session.run("discard all;").map(|()| session)
        })
    };
    let postmaster = server.pid().context("PostgreSQL has stopped")?.try_into()?;
    run.trace(postmaster, load, |pool| {
        pool.rotate_left(1);
        pool[0].run("select 1;")
    })
}

/// A connection to PostgreSQL, through psql.
struct Session {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _psql: Running,
}

impl Session {
    fn open(server: &Server) -> Result<Self> {
        let mut command = server.client("psql");
        command.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null"]);
        let mut psql = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let (Some(input), Some(output)) = (psql.0.stdin.take(), psql.0.stdout.take()) else {
            bail!("psql has no pipes");
        };
        Ok(Self { input, output: BufReader::new(output), _psql: psql })
    }

    fn run(&mut self, script: &str) -> Result<()> {
        writeln!(self.input, "{script}\n\\echo done")?;
        ensure!(self.output.read_line(&mut String::new())? > 0, "psql failed");
        Ok(())
    }
}
