//! Reading the profile of a process that is still running.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::reader::Reader;
use super::recording::{CodeBuilder, Site};
use crate::protocol::profile::View;
use crate::runner::session::Session;

/// What the process with the record at `index` has allocated so far. None without the profiler.
pub fn live_sites(session: &Session, index: usize, code: &mut CodeBuilder) -> Option<Vec<Site>> {
    let view = View::new(session.extension())?;
    let sample_bytes = Some(view.header.sample_bytes.load(Relaxed)).filter(|&bytes| bytes != 0);
    let snapshot = session.snapshot();
    let process = snapshot.processes.iter().find(|process| process.index == index)?;
    let mut reader = Reader::new(view, sample_bytes, code);
    reader.use_perf_map_of(process.pid, Duration::ZERO);
    Some(reader.heap(index, &process.counters, u64::MAX)?.sites)
}
