//! Web frameworks, beside the two usual ways of cutting their memory.

use std::process::Stdio;

use anyhow::Result;

use super::Job;
use crate::harness::candidates::{GLIBC, GLIBC_LEAN, JEMALLOC_LEAN, MISHIM};
use crate::harness::clients::{Http, in_parallel};
use crate::harness::machine;
use crate::harness::record::{Measurements, Trace};
use crate::harness::trace::{self, Run, Running};
use crate::harness::work_dir::{Tool, WorkDir};
use crate::support::scratch;

pub const WEB: Job = Job {
    name: "memory-web",
    about: "Two Puma workers of 16 threads answer 6,400 requests to a Sinatra app, and two gunicorn \
        workers of 8 threads answer 1,280 to a Flask app that uses pandas. Each has 16 clients, and is \
        then idle for 12 s, but for one health check a second.",
    on_request: false,
    tools: &[
        Tool { program: "puma", package: "puma ruby-sinatra" },
        Tool { program: "gunicorn", package: "gunicorn python3-flask python3-pandas" },
    ],
    measure,
};

const CLIENTS: u64 = 16;

struct Service {
    name: &'static str,
    /// Its last word is completed by the socket's path.
    command: &'static str,
    requests: u64,
}

impl AsRef<str> for Service {
    fn as_ref(&self) -> &str {
        self.name
    }
}

const SERVICES: [Service; 2] = [
    Service {
        name: "Puma, Sinatra",
        command: "puma shop.ru -q -w 2 -t 16:16 -b unix://",
        requests: 6400,
    },
    Service {
        name: "gunicorn, pandas",
        command: "gunicorn sales -w 2 --threads 8 -b unix:",
        requests: 1280,
    },
];

fn measure(work: &WorkDir) -> Result<Measurements> {
    work.write("shop.ru", include_str!("../inputs/programs/shop.ru"))?;
    work.write("sales.py", include_str!("../inputs/programs/sales.py"))?;
    let (candidates, rounds) =
        ([GLIBC, GLIBC_LEAN, JEMALLOC_LEAN, MISHIM], work.rounds.unwrap_or(3));
    let traces =
        trace::measure_all(work, &SERVICES, &candidates, rounds, |it, run| serve(work, it, run))?;
    let software = vec![machine::version(work, "puma")?, machine::version(work, "python3")?];
    Ok(Measurements { software, traces, ..Measurements::default() })
}

fn serve(work: &WorkDir, service: &Service, run: Run) -> Result<Trace> {
    let folder = scratch();
    let socket = folder.path().join("socket");
    let line = format!("{}{}", service.command, socket.display());
    let words: Vec<_> = line.split(' ').collect();
    let mut command = run.allocator.command(work, words[0]);
    let server =
        Running::start(command.args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()))?;
    Http::await_server(&socket)?;
    // A connection for each request spreads them over the workers.
    let get = |path| Http::connect(&socket)?.get(path);
    let load = || {
        in_parallel(0..CLIENTS, |_| {
            (0..service.requests / CLIENTS).try_for_each(|_| get("/orders"))
        })
    };
    run.trace(server.0.id(), load, |_| get("/health"))
}
