//! Real programs give the same results under the shim as on glibc.

mod commands;
mod footprint;
mod pinned_memory;
mod privileges;
mod servers;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{RUNNER, WINDOW, read_json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Plain,
    Counted,
    Boosted,
}

impl Mode {
    const ALL: [Self; 3] = [Self::Plain, Self::Counted, Self::Boosted];

    /// Counters go to stats.json in the current folder.
    fn prefix(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &[RUNNER, "run", "--"],
            Self::Counted => &[RUNNER, "run", "--stats-json=stats.json", "--wait-all", "--"],
            Self::Boosted => &[RUNNER, "run", "--boost", "--"],
        }
    }

    /// With counters on, checks that at least `count` processes of `program` ran on mimalloc.
    #[track_caller]
    fn check_counted(self, folder: &Path, program: &str, count: usize) {
        if self != Self::Counted {
            return;
        }
        let stats = read_json(&folder.join("stats.json"));
        let served = |process: &&Value| {
            process["command"].as_str().unwrap().contains(program)
                && process["heap"] == "mimalloc"
                && process["allocations"].as_u64().unwrap() > 0
        };
        let found = stats["processes"].as_array().unwrap().iter().filter(served).count();
        assert!(found >= count, "{found} of {count} {program} were counted on mimalloc\n{stats}");
    }
}

/// Whether a process whose /proc/PID/maps reads so has memory of mimalloc's.
fn maps_mimalloc(maps: &str) -> bool {
    let start = |line: &str| u64::from_str_radix(line.split_once('-')?.0, 16).ok();
    maps.lines().filter_map(start).any(|address| WINDOW.contains(&address))
}

fn maps_of(process: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/maps")).unwrap()
}
