//! Prometheus' text format.

use super::row::Row;
use crate::runner::base::output::printable;

struct Family {
    /// A name that ends in `_total` is a counter's.
    name: &'static str,
    help: &'static str,
    value: fn(&Row) -> Option<u64>,
}

const FAMILIES: [Family; 11] = [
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
        help: "Usable bytes of the live blocks.",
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

/// Arguments stay out of the labels: they can hold secrets, and some servers keep rewriting them.
pub fn render(rows: &[Row]) -> String {
    let mut text = preamble("processes", "Processes that run with counters or the profiler.");
    text += &format!("mishim_processes {}\n", rows.len());
    for Family { name, help, value } in FAMILIES {
        text += &preamble(name, help);
        for (row, value) in rows.iter().filter_map(|row| Some((row, value(row)?))) {
            let program = printable(&row.program).replace('\\', r"\\").replace('"', r#"\""#);
            text +=
                &format!("mishim_{name}{{pid=\"{}\",program=\"{program}\"}} {value}\n", row.pid);
        }
    }
    text
}

fn preamble(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP mishim_{name} {help}\n# TYPE mishim_{name} {kind}\n")
}
