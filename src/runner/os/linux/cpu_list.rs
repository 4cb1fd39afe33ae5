//! Pinning a command to some processors.

use std::io;
use std::str::FromStr;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Processors that the runner may use, written as for taskset: `0,2-3`.
#[derive(Clone, Copy)]
pub struct CpuList(CpuSet);

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = sched_getaffinity(None).map_err(|error| error.to_string())?;
        let mut set = CpuSet::new();
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let bounds = first.trim().parse::<usize>().ok().zip(last.trim().parse().ok());
            let (first, last) = bounds
                .filter(|(first, last)| first <= last)
                .ok_or("expected processor numbers such as 0 or 0,2-3")?;
            for cpu in first..=last {
                if cpu >= CpuSet::MAX_CPU || !allowed.is_set(cpu) {
                    return Err(format!("processor {cpu} is not available to this process"));
                }
                set.set(cpu);
            }
        }
        Ok(Self(set))
    }
}

impl CpuList {
    /// One system call, so it may be made between `fork` and `exec`.
    pub fn pin_this_process(&self) -> io::Result<()> {
        Ok(sched_setaffinity(None, &self.0)?)
    }
}
