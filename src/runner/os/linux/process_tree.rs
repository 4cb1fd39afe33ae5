//! The descendants of a process, as /proc shows them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::protocol::residency::kib_field;
use crate::runner::os::Usage;
use crate::runner::os::tree::with_descendants;

#[derive(Clone, Debug)]
pub struct Member {
    pub pid: u32,
    pub parent: u32,
    /// The first 15 bytes of the program's name.
    pub name: String,
    pub own: Usage,
    /// Of the children that it has waited for.
    pub reaped: Usage,
    /// Its virtual and resident sizes.
    sizes: [Option<u64>; 2],
    /// Between `vfork` and `exec`, a child shows all its parent's memory as its own.
    borrows_memory: bool,
}

impl Member {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    pub fn parse(stat: &[u8]) -> Option<Self> {
        let stat = String::from_utf8_lossy(stat);
        let (pid, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let seconds =
            |number| Some(field(number)? as f64 / rustix::param::clock_ticks_per_second() as f64);
        let work = |minor, major, user, system| {
            Some(Usage {
                user: seconds(user)?,
                system: seconds(system)?,
                minor_faults: field(minor)?,
                major_faults: field(major)?,
            })
        };
        Some(Self {
            pid: pid.parse().ok()?,
            parent: field(4)? as u32,
            name: name.to_owned(),
            own: work(10, 12, 14, 15)?,
            reaped: work(11, 13, 16, 17)?,
            sizes: [23, 24].map(field),
            borrows_memory: false,
        })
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
pub fn descendants(root: u32) -> Vec<Member> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all = pids.filter_map(Member::read).collect();
    let mut tree =
        with_descendants(all, |member| member.parent == root, |member| (member.pid, member.parent));
    let sizes: BTreeMap<_, _> = tree.iter().map(|member| (member.pid, member.sizes)).collect();
    for member in &mut tree {
        // After a real fork the sizes differ, since pages of files are not copied.
        member.borrows_memory = sizes.get(&member.parent) == Some(&member.sizes);
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let member = Member::parse(b"7 (a) (b c) R 3 7 7 0 -1 0 101 5 2 1 0 0 0 0 20").unwrap();
        assert_eq!((member.pid, member.parent, &*member.name), (7, 3, "a) (b c"));
        assert_eq!((member.own.minor_faults, member.own.major_faults), (101, 2));
        assert_eq!((member.reaped.minor_faults, member.reaped.major_faults), (5, 1));
    }
}
