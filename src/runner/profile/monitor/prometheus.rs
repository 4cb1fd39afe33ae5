//! Prometheus' text format.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Monitor, Row};
use crate::runner::base::http::Page;
use crate::runner::base::output::printable;
use crate::runner::os::{control_group, process_tree};

struct Family {
    /// A name that ends in `_total` is a counter's.
    name: &'static str,
    help: &'static str,
    value: fn(&Row) -> Option<u64>,
}

const FAMILIES: [Family; 12] = [
    Family {
        name: "allocations_total",
        help: "Blocks allocated.",
        value: |row| Some(row.allocations),
    },
    Family {
        name: "reallocations_total",
        help: "Blocks resized.",
        value: |row| Some(row.reallocations),
    },
    Family { name: "frees_total", help: "Blocks freed.", value: |row| Some(row.frees) },
    Family {
        name: "requested_bytes_total",
        help: "Bytes asked for.",
        value: |row| Some(row.bytes_requested),
    },
    Family {
        name: "live_bytes",
        help: "Usable bytes of the blocks from malloc. A runtime's own heap shows only in the resident figures.",
        value: |row| Some(row.live_bytes),
    },
    Family {
        name: "peak_live_bytes",
        help: "The most bytes live at once.",
        value: |row| Some(row.peak_live_bytes),
    },
    Family {
        name: "free_resident_bytes",
        help: "Free memory in mimalloc's heap that is still resident.",
        value: |row| row.free_resident_bytes,
    },
    Family {
        name: "returned_bytes_total",
        help: "Memory given back to the kernel.",
        value: |row| row.returned_bytes,
    },
    Family { name: "resident_bytes", help: "Resident memory.", value: |row| row.resident_bytes },
    Family {
        name: "pss_bytes",
        help: "Resident memory, with shared pages divided.",
        value: |row| row.pss_bytes,
    },
    Family {
        name: "anonymous_bytes",
        help: "Resident memory that no file backs.",
        value: |row| row.anonymous_bytes,
    },
    Family {
        name: "huge_page_bytes",
        help: "Anonymous memory on huge pages.",
        value: |row| row.huge_bytes,
    },
];

/// The processes of one tree, or of several that have the same name.
#[derive(Default)]
struct Service {
    processes: u64,
    pss_bytes: u64,
    limit_bytes: Option<u64>,
}

type ServiceFamily = (&'static str, &'static str, fn(&Service) -> Option<u64>);

const SERVICE_FAMILIES: [ServiceFamily; 3] = [
    ("service_processes", "Processes of the service, counted or not.", |it| Some(it.processes)),
    ("service_pss_bytes", "Resident memory of them all, with shared pages once.", |it| {
        Some(it.pss_bytes)
    }),
    ("service_limit_bytes", "The memory limit of its control group.", |it| it.limit_bytes),
];

pub fn page(mut monitor: Monitor, service: Option<String>) -> Page {
    let make =
        move || Ok(render(&monitor.sample()?, monitor.root, service.as_deref()).into_bytes());
    Page::new("/metrics", "text/plain; version=0.0.4; charset=utf-8", make)
}

/// Arguments stay out of the labels: they can hold secrets, and some servers keep rewriting them.
/// All are one service if they are the tree of `root`, or have been given a `name`.
pub fn render(rows: &[Row], root: Option<u32>, name: Option<&str>) -> String {
    let parents: HashMap<_, _> = rows.iter().map(|row| (row.pid, row.parent)).collect();
    let root_of = |row: &Row| {
        let ancestors = std::iter::successors(Some(row.pid), |pid| parents.get(pid).copied());
        root.or(ancestors.take_while(|pid| parents.contains_key(pid)).take(rows.len()).last())
            .unwrap_or(row.pid)
    };
    let (mut names, mut services) = (HashMap::new(), BTreeMap::<String, Service>::new());
    for root in rows.iter().map(root_of).chain(root).collect::<HashSet<_>>() {
        let family = process_tree::family(root);
        let name = label(&name.map_or_else(|| service_name(&family), Into::into));
        let service = services.entry(name.clone()).or_default();
        let known = |pid| rows.iter().find(|row| row.pid == pid)?.pss_bytes;
        service.processes += family.len() as u64;
        service.pss_bytes +=
            family.iter().map(|it| known(it.pid).unwrap_or_else(|| it.memory())).sum::<u64>();
        service.limit_bytes =
            control_group::tightest_limit_on(root).and_then(|group| group.limit());
        names.insert(root, name);
    }

    let mut text = preamble("processes", "Processes that run with counters or the profiler.");
    text += &format!("mishim_processes {}\n", rows.len());
    for (name, help, value) in SERVICE_FAMILIES {
        text += &preamble(name, help);
        for (service, value) in services.iter().filter_map(|(name, it)| Some((name, value(it)?))) {
            text += &format!("mishim_{name}{{service=\"{service}\"}} {value}\n");
        }
    }
    for Family { name, help, value } in FAMILIES {
        text += &preamble(name, help);
        for (row, value) in rows.iter().filter_map(|row| Some((row, value(row)?))) {
            let (pid, program, service) = (row.pid, label(&row.program), &names[&root_of(row)]);
            text += &format!(
                "mishim_{name}{{pid=\"{pid}\",program=\"{program}\",service=\"{service}\"}} {value}\n"
            );
        }
    }
    text
}

/// Its systemd unit, if that is what started it, or else its first program that is no shell.
fn service_name(family: &[process_tree::Process]) -> String {
    let unit = family.first().and_then(|first| {
        let mut ancestors =
            std::iter::successors(Some(first.clone()), |it| process_tree::Process::read(it.parent));
        let starter = ancestors.by_ref().skip(1).find(|it| it.name != "mishim")?;
        control_group::service_of(first.pid).filter(|_| starter.name == "systemd")
    });
    let program = || {
        family
            .iter()
            .find(|it| !["sh", "bash", "dash", "mishim"].contains(&&*it.name))
            .or(family.first())
    };
    unit.or_else(|| Some(program()?.name.clone())).unwrap_or_default()
}

fn label(text: &str) -> String {
    printable(text).replace('\\', r"\\").replace('"', r#"\""#)
}

fn preamble(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP mishim_{name} {help}\n# TYPE mishim_{name} {kind}\n")
}
