//! The `--stats-json` file. docs/reference/formats.md describes its keys, which are promised.

use serde_json::{Value, json};

use super::{Counters, ProcessStats, Snapshot};
use crate::protocol::session::{HeapState, class_limit};
use crate::protocol::settings::{ZONE_MODEL_LABEL, ZoneModel};

pub fn render(snapshot: &Snapshot, others_running: bool) -> String {
    let document = json!({
        "format": 1,
        "active": snapshot.processes.iter().any(|process| !process.bypasses_shim()),
        "label": snapshot.processes.iter().find_map(|process| process.zone_model).map(|_| ZONE_MODEL_LABEL),
        "still_running": others_running,
        "not_counted": {"processes": snapshot.processes_not_counted, "threads": snapshot.threads_not_counted()},
        "total": with_counters(json!({}), &snapshot.total(), snapshot.processes.iter().any(|process| process.used_mimalloc)),
        "processes": snapshot.processes.iter().map(process).collect::<Vec<_>>(),
    });
    format!("{document:#}\n")
}

fn process(process: &ProcessStats) -> Value {
    let boosts = process.boosts.iter().map(|result| {
        let entry = json!({"outcome": result.outcome.name(), "amount": result.amount, "private_bytes": result.private_bytes});
        (result.boost.name(), entry)
    });
    let fields = json!({
        "pid": process.pid,
        "parent": process.parent,
        "command": process.command,
        "heap": process.heap_name(),
        "system_heap_reason": (process.heap != HeapState::Mimalloc).then(|| process.heap.name()),
        "background_thread_ran": process.ran_thread,
        "zone_model": process.zone_model.map(ZoneModel::name),
        "peak_resident_bytes": process.peak_resident_bytes,
        "private_bytes": process.residency.map(|residency| residency.anonymous_bytes),
        "huge_page_bytes": process.residency.map(|residency| residency.huge_bytes),
        "huge_page_obstacles": process.obstacles.iter().map(|obstacle| obstacle.name()).collect::<Vec<_>>(),
        "boosts": Value::from_iter(boosts),
    });
    with_counters(fields, &process.counters, process.used_mimalloc)
}

fn with_counters(mut object: Value, counters: &Counters, used_mimalloc: bool) -> Value {
    let has_page_manager = used_mimalloc && cfg!(target_os = "linux");
    let classes = counters.size_classes.iter().enumerate().filter(|&(_, &count)| count > 0);
    object["size_classes"] = classes
        .map(|(class, count)| json!({"up_to": class_limit(class), "count": count}))
        .collect();
    object["allocations"] = counters.allocations.into();
    object["reallocations"] = counters.reallocations.into();
    object["frees"] = counters.frees.into();
    object["bytes_requested"] = counters.bytes_requested.into();
    object["live_bytes"] = counters.live_bytes.into();
    object["peak_live_bytes"] = counters.peak_live_bytes.into();
    object["free_resident_bytes"] = has_page_manager.then_some(counters.free_resident_bytes).into();
    object["returned_bytes"] = has_page_manager.then_some(counters.returned_bytes).into();
    object
}
