//! Sampling a job's processes from outside while it runs.

mod programs;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use programs::Programs;

use super::job::Job;
use super::launchers::is_launcher;
use super::proof::MallocProbe;
use super::sample::{Point, ProgramUsage};
use crate::runner::os::process_tree::Process;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// As often as is useful, for a run that is not timed.
    Untimed,
    /// About 3% of one processor, since a build's processes are brief.
    Tree,
    /// About 2% of one processor.
    Server,
}

pub struct Sampler {
    pub probe: Option<MallocProbe>,
    /// The memory that the processes held together.
    pub curve: Vec<Point>,
    /// Whether several processes other than shells were seen at once.
    pub saw_tree: bool,
    pace: Pace,
    programs: Programs,
    started: Instant,
    listing: Throttle,
    /// The kernel walks a process's page tables for its PSS, which costs far more than a listing.
    measuring: Throttle,
    /// The sum of the resident sizes at the last listing.
    last_resident: u64,
    /// The highest such sum at which the PSS was read.
    highest_measured: u64,
}

impl Sampler {
    pub fn new(pace: Pace, probe: Option<MallocProbe>) -> Self {
        let [listing, measuring] = match pace {
            Pace::Untimed => [2, 2],
            Pace::Tree => [50, 100],
            Pace::Server => [100, 100],
        }
        .map(|rest| Throttle { rest, next: Instant::now() });
        Self {
            probe,
            curve: Vec::new(),
            saw_tree: false,
            pace,
            programs: Programs::default(),
            started: Instant::now(),
            listing,
            measuring,
            last_resident: 0,
            highest_measured: 0,
        }
    }

    /// The curve's time starts now.
    pub fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub fn peak_memory(&self) -> u64 {
        self.curve.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }

    pub fn programs(&self) -> &BTreeMap<String, ProgramUsage> {
        &self.programs.totals
    }

    /// Samples if it is time to, and returns how long it is until the next sample.
    pub fn tick(&mut self, job: &Job) -> Duration {
        if self.listing.is_due() {
            let processes = self.list(job);
            let resident = resident_bytes(&processes);
            // Growth that has just stopped may be the peak, which is worth a sample out of turn.
            let has_levelled = resident <= self.last_resident + self.last_resident / 50;
            let is_new_high = resident > self.highest_measured + self.highest_measured / 20;
            self.last_resident = resident;
            if self.measuring.is_due() || (has_levelled && is_new_high) {
                self.measure(&processes);
            }
        }
        self.listing.next.saturating_duration_since(Instant::now())
    }

    pub fn sample_now(&mut self, job: &Job) {
        let processes = self.list(job);
        self.measure(&processes);
    }

    fn list(&mut self, job: &Job) -> Vec<Process> {
        self.listing.run(|| {
            let processes = job.sample_processes();
            self.probe.iter_mut().for_each(|probe| probe.observe(&processes));
            if self.pace != Pace::Server {
                self.programs.observe(&processes);
            }
            let is_worker = |one: &&Process| one.resident_bytes() > 0 && !is_launcher(&one.name);
            self.saw_tree |= processes.iter().filter(is_worker).count() > 1;
            processes
        })
    }

    fn measure(&mut self, processes: &[Process]) {
        self.highest_measured = self.highest_measured.max(resident_bytes(processes));
        let time = self.seconds();
        self.curve.push((time, self.measuring.run(|| processes.iter().map(Process::memory).sum())));
    }
}

fn resident_bytes(processes: &[Process]) -> u64 {
    processes.iter().map(Process::resident_bytes).sum()
}

/// Holds a recurring task to a share of one processor.
struct Throttle {
    /// How many times as long as the task took to rest after it.
    rest: u32,
    next: Instant,
}

impl Throttle {
    fn is_due(&self) -> bool {
        Instant::now() >= self.next
    }

    fn run<T>(&mut self, task: impl FnOnce() -> T) -> T {
        let before = processor_time();
        let result = task();
        // Samples at fixed times would favour a candidate whose processes start a little later.
        let rest = f64::from(self.rest) * (0.5 + fastrand::f64());
        self.next = Instant::now() + (processor_time() - before).mul_f64(rest);
        result
    }
}

fn processor_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_rests_in_proportion_to_its_cost() {
        let (cost, started) = (Duration::from_millis(2), Instant::now());
        let mut throttle = Throttle { rest: 100, next: started };
        let busy = || {
            let end = processor_time() + cost;
            while processor_time() < end {}
        };
        throttle.run(busy);
        assert!(throttle.next >= started + cost * 50);
    }
}
