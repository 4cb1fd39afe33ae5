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
    threads: i64,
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
            threads: stat.num_threads,
            name: stat.comm,
            borrows_memory: false,
        }
    }

    pub fn executable(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    /// The file name of its program, which unlike `name` is whole.
    pub fn program(&self) -> Option<String> {
        let executable = self.executable()?;
        Some(executable.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    }

    /// Its processor time, more exactly than `own`, which counts in steps of 10 ms.
    pub fn cpu_seconds(&self) -> f64 {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both results are writable.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.pid as libc::pid_t, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        if is_read { time.tv_sec as f64 + time.tv_nsec as f64 / 1e9 } else { self.own.seconds() }
    }

    pub fn resident_bytes(&self) -> u64 {
        if self.borrows_memory { 0 } else { self.sizes[1] * rustix::param::page_size() as u64 }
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
    let is_child = |process: &Process| process.parent == root;
    marking_borrowers(with_descendants(all, is_child, |process| (process.pid, process.parent)))
}

/// Like [`descendants`], at a cost that does not grow with the machine's other processes. It can
/// miss a process whose sibling is just ending.
pub fn sample_descendants(root: u32) -> Vec<Process> {
    let Some(first) = children(root, 1) else { return descendants(root) };
    let mut tree: Vec<_> = first.into_iter().filter_map(Process::read).collect();
    let mut next = 0;
    while let Some(parent) = tree.get(next) {
        let mut pids = children(parent.pid, parent.threads).unwrap_or_default();
        pids.retain(|&pid| tree.iter().all(|known| known.pid != pid));
        tree.extend(pids.into_iter().filter_map(Process::read));
        next += 1;
    }
    marking_borrowers(tree)
}

/// A process and its descendants, without the runner.
pub fn family(root: u32) -> Vec<Process> {
    let all = Process::read(root).into_iter().chain(sample_descendants(root));
    all.filter(|process| process.pid != std::process::id()).collect()
}

/// None if the process has ended, or the kernel keeps no such lists.
fn children(pid: u32, threads: i64) -> Option<Vec<u32>> {
    let tasks = PathBuf::from(format!("/proc/{pid}/task"));
    let folders = match threads {
        1 => vec![tasks.join(pid.to_string())],
        _ => fs::read_dir(tasks).ok()?.flatten().map(|entry| entry.path()).collect(),
    };
    let lists =
        folders.iter().filter_map(|folder| fs::read_to_string(folder.join("children")).ok());
    let list = lists.reduce(|all, more| all + " " + &more)?;
    Some(list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

fn marking_borrowers(mut tree: Vec<Process>) -> Vec<Process> {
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
