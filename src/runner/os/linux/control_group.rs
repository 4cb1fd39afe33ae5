//! The control groups of a process, in either version.

use std::fs;
use std::path::{Path, PathBuf};

use procfs_core::ProcessCGroups;

use super::proc;
use crate::protocol::residency::leading_number;

/// The first version writes "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 62;

/// Where a version is mounted, its files for the limit and the use, and the prefix of its statistics.
type Version = [&'static str; 4];
const VERSIONS: [Version; 2] = [
    ["/sys/fs/cgroup", "memory.max", "memory.current", ""],
    ["/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"],
];

/// A group with a limit on its memory.
pub struct Limited {
    folder: PathBuf,
    version: Version,
}

fn paths(pid: u32) -> Vec<String> {
    let groups = proc::read(pid, "cgroup").map_or(Vec::new(), |all: ProcessCGroups| all.0);
    let governs_memory =
        |names: &[String]| names.is_empty() || names.iter().any(|it| it == "memory");
    groups.into_iter().filter(|it| governs_memory(&it.controllers)).map(|it| it.pathname).collect()
}

/// Its own group and those above, as far as they have limits.
pub fn limits_on(pid: u32) -> Vec<Limited> {
    let paths = paths(pid);
    let groups = paths.iter().flat_map(|path| Path::new(path.trim_start_matches('/')).ancestors());
    let limited = |group: &Path| {
        VERSIONS.map(|version| Limited { folder: Path::new(version[0]).join(group), version })
    };
    groups.flat_map(limited).filter(|group| group.limit().is_some()).collect()
}

pub fn tightest_limit_on(pid: u32) -> Option<Limited> {
    limits_on(pid).into_iter().min_by_key(Limited::limit)
}

/// The systemd service that a process belongs to, without its suffix.
pub fn service_of(pid: u32) -> Option<String> {
    let name = |path: &String| Some(path.rsplit('/').next()?.strip_suffix(".service")?.to_owned());
    paths(pid).iter().find_map(name)
}

impl Limited {
    pub fn limit(&self) -> Option<u64> {
        self.number(self.version[1]).filter(|&limit| limit < NO_LIMIT)
    }

    /// What counts against the limit, less the cached files that the kernel can drop.
    pub fn used(&self) -> Option<u64> {
        let statistics = fs::read_to_string(self.folder.join("memory.stat")).ok()?;
        let field = |name| {
            let label = format!("{}{name} ", self.version[3]);
            statistics.lines().find_map(|line| line.strip_prefix(&label)?.parse::<u64>().ok())
        };
        Some(
            self.number(self.version[2])?
                .saturating_sub(field("active_file")? + field("inactive_file")?),
        )
    }

    fn number(&self, file: &str) -> Option<u64> {
        leading_number(&fs::read(self.folder.join(file)).ok()?)
    }
}
