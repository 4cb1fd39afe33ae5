//! Watching a job's processes from outside while it runs.

use std::time::{Duration, Instant};

use super::job::Job;
use super::launchers::is_launcher;
use super::proof::MallocProbe;

pub struct Observer {
    pub probe: Option<MallocProbe>,
    /// The most memory that the processes held together.
    pub peak_memory: u64,
    /// Whether several processes other than shells were seen at once.
    pub saw_tree: bool,
    /// How many times as long as a look took to rest after it.
    rest: u32,
    next_look: Instant,
}

impl Observer {
    /// For a run that is not timed.
    pub fn close(probe: Option<MallocProbe>) -> Self {
        Self { probe, peak_memory: 0, saw_tree: false, rest: 2, next_look: Instant::now() }
    }

    /// For a timed run: it takes at most 0.5% of one processor.
    pub fn distant() -> Self {
        Self { rest: 200, ..Self::close(None) }
    }

    /// Looks if it is time to, and returns how long it is until the next look.
    pub fn tick(&mut self, job: &Job) -> Duration {
        if Instant::now() >= self.next_look {
            self.look(job);
        }
        self.next_look.saturating_duration_since(Instant::now())
    }

    pub fn look(&mut self, job: &Job) {
        let started = processor_time();
        let processes = job.processes();
        if let Some(probe) = &mut self.probe {
            probe.observe(&processes);
        }
        let sizes: Vec<_> = processes.iter().map(|process| (process, process.memory())).collect();
        let workers =
            sizes.iter().filter(|(process, size)| *size > 0 && !is_launcher(&process.name));
        self.saw_tree |= workers.count() > 1;
        self.peak_memory = self.peak_memory.max(sizes.iter().map(|(_, size)| size).sum());
        self.next_look = Instant::now() + (processor_time() - started) * self.rest;
    }
}

fn processor_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}
