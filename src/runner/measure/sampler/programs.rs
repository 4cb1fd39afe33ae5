//! Adding up, by program, what the processes of a tree are seen to use.

use std::collections::{BTreeMap, HashMap};

use crate::runner::measure::sample::ProgramUsage;
use crate::runner::os::memory;
use crate::runner::os::process_tree::Process;

#[derive(Default)]
pub struct Programs {
    pub totals: BTreeMap<String, ProgramUsage>,
    last_seen: HashMap<u32, Seen>,
}

struct Seen {
    /// The kernel's short name, which changes when the process executes another program.
    name: String,
    program: String,
    cpu_seconds: f64,
    faults: u64,
}

impl Programs {
    /// What a process has used since its last sample goes to the program that it runs now.
    pub fn observe(&mut self, processes: &[Process]) {
        for process in processes {
            let faults = process.own.minor_faults + process.own.major_faults;
            // Counts never fall, unless the number now belongs to another process.
            let earlier = self.last_seen.get(&process.pid).filter(|seen| seen.faults <= faults);
            let program = match earlier {
                Some(seen) if seen.name == process.name => seen.program.clone(),
                _ => process.program().unwrap_or_else(|| process.name.clone()),
            };
            let (earlier_seconds, earlier_faults) =
                earlier.map_or((0.0, 0), |seen| (seen.cpu_seconds, seen.faults));
            let cpu_seconds = process.cpu_seconds().max(earlier_seconds);
            let total = self.totals.entry(program.clone()).or_default();
            total.cpu_seconds += cpu_seconds - earlier_seconds;
            total.faults += faults - earlier_faults;
            total.memory = total.memory.max(memory::peak_resident_bytes(process.pid).unwrap_or(0));
            let name = process.name.clone();
            self.last_seen.insert(process.pid, Seen { name, program, cpu_seconds, faults });
        }
    }
}
