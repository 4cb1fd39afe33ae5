//! Sampling the memory of a session's processes while they run, since the kernel keeps no record
//! of how much was on huge pages.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use super::{Session, Snapshot};
use crate::protocol::residency::Residency;
use crate::runner::os::memory;

/// Sampling takes at most about this fraction of one core.
const DUTY: u32 = 50;

#[derive(Clone, Copy, Default)]
struct Seen {
    residency: Option<Residency>,
    peak_resident_bytes: Option<u64>,
}

#[derive(Default)]
pub struct MemoryWatch {
    /// By the index of the record.
    seen: Vec<Seen>,
    /// The latest record of each PID that has not been seen to end.
    running: HashMap<u32, usize>,
    samples: u32,
}

impl MemoryWatch {
    /// Returns how long to wait before sampling again.
    pub fn sample(&mut self, session: &Session) -> Duration {
        let began = Instant::now();
        for record in session.view().claimed_processes().iter().skip(self.seen.len()) {
            // A record that is still being filled is left to its own reading at exit.
            self.running.insert(record.pid.load(Acquire), self.seen.len());
            self.seen.push(Seen::default());
        }
        self.running.retain(|&pid, &mut index| {
            let (seen, peak) = (&mut self.seen[index], memory::peak_resident_bytes(pid));
            seen.peak_resident_bytes = seen.peak_resident_bytes.max(peak);
            seen.residency = seen.residency.max(memory::residency(pid));
            peak.is_some()
        });
        self.samples = (self.samples + 1).min(50);
        (Duration::from_millis(4) * self.samples).max(began.elapsed() * DUTY)
    }

    /// Adds what was seen to what the processes recorded themselves.
    pub fn complete(&self, snapshot: &mut Snapshot) {
        for process in &mut snapshot.processes {
            let seen = self.seen.get(process.index).copied().unwrap_or_default();
            process.residency = process.residency.max(seen.residency);
            process.peak_resident_bytes = process.peak_resident_bytes.max(seen.peak_resident_bytes);
        }
    }
}
