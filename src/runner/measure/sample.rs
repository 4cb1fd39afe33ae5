//! What one timed run measured.

use std::collections::BTreeMap;

use crate::runner::os::Usage;

/// For a server, the usage and the memory are the server's.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub seconds: f64,
    pub usage: Usage,
    /// The peak of its largest process, or of a server's whole tree.
    pub memory: u64,
    /// The peak of all its processes together, if there were several or it is a server.
    pub tree_memory: Option<u64>,
    pub server: Option<ServerMemory>,
    /// By file name, for a command that runs several programs.
    pub programs: BTreeMap<String, ProgramUsage>,
    pub exit_code: i32,
    /// Whether a process that it started went on after it had ended.
    pub left_work: bool,
    pub metrics: Vec<f64>,
    /// The same, if `KB` and `MB` count in powers of 1000.
    pub decimal_metrics: Vec<f64>,
    /// How much memory was warmed for it.
    pub warmed_bytes: u64,
}

/// What all the processes of one program were seen to use.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProgramUsage {
    pub cpu_seconds: f64,
    pub faults: u64,
    /// The peak resident size of the largest.
    pub memory: u64,
}

/// Seconds since the start of a run, and bytes.
pub type Point = (f64, u64);

/// The memory of a server's whole tree through one run.
#[derive(Clone, Debug, serde::Serialize)]
pub struct ServerMemory {
    pub load_start: f64,
    pub load_end: f64,
    pub points: Vec<Point>,
    /// The median over the second half of the load.
    #[serde(skip)]
    pub steady: u64,
    /// At the end of the idle period, if there was one.
    #[serde(skip)]
    pub settled: Option<u64>,
}

/// A longer curve keeps the highest point of each stretch.
const MAX_POINTS: usize = 200;

impl Sample {
    pub fn peak_memory(&self) -> u64 {
        self.memory.max(self.tree_memory.unwrap_or(0))
    }

    pub fn faults(&self) -> u64 {
        self.usage.minor_faults + self.usage.major_faults
    }
}

impl ServerMemory {
    /// `points` has one from just after the load, and if the server `idled`, one from the end of that.
    pub fn new(points: &[Point], [load_start, load_end]: [f64; 2], idled: bool) -> Self {
        let between = |start, end| {
            let within = points.iter().filter(|(time, _)| (start..=end).contains(time));
            within.map(|&(_, bytes)| bytes).collect::<Vec<_>>()
        };
        let mut second_half = between((load_start + load_end) / 2.0, load_end);
        second_half.sort();
        // After a load that was too brief for a sample, the next one is the nearest.
        let steady = second_half.get(second_half.len() / 2).copied();
        let steady = steady.or(between(load_end, f64::INFINITY).first().copied());
        let (last, earlier) = points.split_last().unwrap_or((&(0.0, 0), &[]));
        let stretches = earlier.chunks(earlier.len().div_ceil(MAX_POINTS - 1).max(1));
        let highest = stretches.filter_map(|stretch| stretch.iter().max_by_key(|point| point.1));
        Self {
            load_start,
            load_end,
            points: highest.chain([last]).copied().collect(),
            steady: steady.unwrap_or(0),
            settled: idled.then_some(last.1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_memory_leaves_out_the_start_a_spike_and_the_idle_period() {
        let bytes = |tick| match tick {
            ..600 => 10,
            701 => 90,
            600..=1000 => 40,
            _ => 20,
        };
        let points: Vec<_> = (0..3000).map(|tick| (f64::from(tick) / 100.0, bytes(tick))).collect();
        let memory = ServerMemory::new(&points, [2.0, 10.0], true);
        assert_eq!((memory.steady, memory.settled), (40, Some(20)));
        assert!(memory.points.len() <= MAX_POINTS && memory.points.contains(&(7.01, 90)));
        assert_eq!(memory.points.last(), points.last());
    }

    #[test]
    fn a_brief_load_takes_the_sample_after_it() {
        let memory = ServerMemory::new(&[(0.0, 1), (1.2, 7)], [1.0, 1.1], false);
        assert_eq!((memory.steady, memory.settled), (7, None));
    }
}
