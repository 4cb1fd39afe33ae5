//! A threaded server under load, on a loopback port.

use std::net::TcpListener;

use anyhow::Result;

use super::{CC, Job};
use crate::harness::compare::Compare;
use crate::harness::record::{Measure, Measurements};
use crate::harness::work_dir::{Tool, WorkDir};
use crate::harness::{candidates, machine};

pub const PUMA: Job = Job {
    name: "puma",
    about: "Puma serves a Sinatra app from 8 threads, and wrk keeps 8 connections busy for two \
        seconds. Both the rate and the 99th percentile of latency come from the same runs.",
    on_request: false,
    tools: &[
        CC,
        Tool { program: "puma", package: "puma ruby-sinatra" },
        Tool { program: "wrk", package: "wrk" },
    ],
    measure,
};

fn measure(work: &WorkDir) -> Result<Measurements> {
    work.write("shop.ru", include_str!("../inputs/programs/shop.ru"))?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let server = format!("puma --quiet -t 8:8 -b tcp://127.0.0.1:{port} shop.ru");
    let comparisons = Compare::new("puma", 10)
        .options(["--server", &server, "--ready-port", &port])
        .measure(Measure::Requests)
        .candidates(candidates::all(work)?)
        .profiled()
        .run_with_latency(
            work,
            &format!("wrk -t1 -c8 -d2s --latency http://127.0.0.1:{port}/orders"),
        )?;
    Ok(Measurements::of([machine::version(work, "puma")?], comparisons))
}
