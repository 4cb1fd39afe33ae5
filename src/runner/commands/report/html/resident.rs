//! The page's data on resident memory.

use serde::Serialize;

use crate::runner::profile::recording::resident::{Part, Reading, Trend, heap_title};
use crate::runner::profile::recording::resident_summary::{Mapper, mappers};
use crate::runner::profile::recording::{Process, Profile};

const MAPPERS: usize = 10;
const LABEL_COLUMNS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resident {
    heap: Option<&'static str>,
    verdict: String,
    /// Whether this is the process to show when all are chosen.
    is_foremost: bool,
    /// A time, and the bytes of each part.
    readings: Vec<(u64, [u64; 4])>,
    parts: [&'static str; 4],
    mappers_title: String,
    /// Bytes, calls, a location and the functions.
    mappers: Vec<(u64, u64, String, String)>,
}

/// One for each process.
pub fn of(profile: &Profile) -> impl Iterator<Item = Option<Resident>> {
    let foremost = Trend::foremost(profile).map(|(process, _)| process);
    profile.processes.iter().map(move |process: &Process| {
        let verdict = Trend::of(process, profile.attached)?.sentence;
        let reading = |it: &Reading| (it.time_ns, Part::ALL.map(|part| part.of(it)));
        let (mappers_title, rows) = mappers(&profile.code, &process.mappings, MAPPERS);
        let row = |Mapper { bytes, calls, caller }| {
            (bytes, calls, caller.call.location(), caller.label(LABEL_COLUMNS))
        };
        Some(Resident {
            heap: heap_title(process),
            verdict,
            is_foremost: foremost.is_some_and(|it| std::ptr::eq(it, process)),
            readings: process.resident.iter().map(reading).collect(),
            parts: Part::ALL.map(Part::title),
            mappers_title,
            mappers: rows.into_iter().map(row).collect(),
        })
    })
}
