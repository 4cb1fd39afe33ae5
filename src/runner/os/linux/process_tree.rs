//! The descendants of a process, as /proc shows them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use procfs_core::process::Stat;

use super::proc;
use crate::protocol::residency::kib_field;
use crate::runner::os::Usage;
use crate::runner::os::tree::with_descendants;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The first 15 bytes of the program's name.
    pub name: String,
    pub own: Usage,
    /// Of the children that it has waited for.
    pub reaped: Usage,
    /// Its virtual and resident sizes.
    sizes: [u64; 2],
    /// Between `vfork` and `exec`, a child shows all its parent's memory as its own.
    borrows_memory: bool,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        proc::read(pid, "stat").map(Self::of)
    }

    pub fn parse(stat: &[u8]) -> Option<Self> {
        proc::parse(stat).map(Self::of)
    }

    fn of(stat: Stat) -> Self {
        let seconds = |ticks| ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        let usage = |user, system, minor_faults, major_faults| Usage {
            user: seconds(user),
            system: seconds(system),
            minor_faults,
            major_faults,
        };
        Self {
            pid: stat.pid as u32,
            parent: stat.ppid as u32,
            own: usage(stat.utime, stat.stime, stat.minflt, stat.majflt),
            reaped: usage(stat.cutime as u64, stat.cstime as u64, stat.cminflt, stat.cmajflt),
            sizes: [stat.vsize, stat.rss],
            name: stat.comm,
            borrows_memory: false,
        }
    }

    pub fn executable(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    /// Its proportional set size with its hugetlb pages, which that leaves out. For a process that
    /// we may not inspect, its resident size.
    pub fn memory(&self) -> u64 {
        if self.borrows_memory {
            return 0;
        }
        let sum = |file: &str, fields: [&[u8]; 2]| {
            let text = fs::read(format!("/proc/{}/{file}", self.pid)).ok()?;
            Some(kib_field(&text, fields[0])? + kib_field(&text, fields[1]).unwrap_or(0))
        };
        sum("smaps_rollup", [b"Pss:", b"Private_Hugetlb:"])
            .or_else(|| sum("status", [b"VmRSS:", b"HugetlbPages:"]))
            .unwrap_or(0)
    }
}

/// Parents come before their children.
pub fn descendants(root: u32) -> Vec<Process> {
    let all = proc::pids().filter_map(Process::read).collect();
    let mut tree = with_descendants(
        all,
        |process| process.parent == root,
        |process| (process.pid, process.parent),
    );
    let sizes: BTreeMap<_, _> = tree.iter().map(|process| (process.pid, process.sizes)).collect();
    for process in &mut tree {
        // After a real fork the sizes differ, since pages of files are not copied.
        process.borrows_memory = sizes.get(&process.parent) == Some(&process.sizes);
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let stat = "7 (a) (b c) R 3 7 7 0 -1 0 101 5 2 1".to_owned() + &" 0".repeat(39);
        let process = Process::parse(stat.as_bytes()).unwrap();
        assert_eq!((process.pid, process.parent, &*process.name), (7, 3, "a) (b c"));
        assert_eq!((process.own.minor_faults, process.own.major_faults), (101, 2));
        assert_eq!((process.reaped.minor_faults, process.reaped.major_faults), (5, 1));
    }
}
