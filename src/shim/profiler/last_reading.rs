//! Letting the runner read this process's memory map as it exits, since a short life can fall
//! between two of its readings.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::sampler;
use crate::shim::os::{futex, sandbox};
use crate::shim::session::{self, attached, record};

/// Later processes wait only if they were large, so that a build's thousands of small ones do not.
const FIRST_PROCESSES: usize = 16;
const LARGE_BYTES: u64 = 16 << 20;
const LONGEST_WAIT_NS: i64 = 250_000_000;

/// Call this after [`record::final_memory`].
pub fn wait() -> Option<()> {
    let header = attached::view().or_else(session::view)?.header;
    let profiled = attached::profiled_record()?;
    // After an attach, that is not the process's own record.
    profiled.exited.store(1, Relaxed);
    let is_large = record::own()?.final_peak_resident_bytes.load(Relaxed) >= LARGE_BYTES;
    let is_wanted = is_large || attached::profiled_index()? < FIRST_PROCESSES;
    (is_wanted && sampler::late::is_recording() && header.is_watched.load(SeqCst) != 0)
        .then_some(())?;
    sandbox::unless_filtered(|| {
        profiled.awaits_reading.store(1, SeqCst);
        header.wakeups.fetch_add(1, SeqCst);
        futex::wake_one_on_shared(&header.wakeups);
        futex::sleep_on_shared(&profiled.awaits_reading, 1, LONGEST_WAIT_NS);
    })
}
