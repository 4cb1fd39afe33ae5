//! What a profile holds. The names of these fields are the keys of the saved file.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

use super::resident::{MappingSite, Reading};
use super::{Amount, Bucket, Code, StackId};
use crate::runner::base::output::clipped;
use crate::runner::base::units::{Bytes, Count};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Since 1970. Every other time counts from this one.
    pub started_unix_ns: u64,
    pub duration_ns: u64,
    /// The mean number of bytes between samples; none if every allocation was recorded.
    pub sample_bytes: Option<u64>,
    /// Whether sampling began in a running process, so that older blocks are in no site.
    #[serde(default)]
    pub attached: bool,
    /// Processes that found no room for a record, and of which nothing is known.
    pub dropped_processes: u64,
    /// Anything else that whoever reads the figures must know, a sentence each.
    pub notes: Vec<String>,
    pub code: Code,
    pub processes: Vec<Process>,
    /// In a snapshot, the PSS of the descendants that have no readings of their own.
    #[serde(default)]
    pub other_pss_bytes: u64,
}

/// One program in one process. A fork and an exec each begin a new one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub ending: Ending,
    /// The name of the signal that ended it. Only the command's own process is known to have one.
    #[serde(default)]
    pub killed_by: Option<String>,
    /// It ended without running its destructors, and may have been killed.
    #[serde(default)]
    pub skipped_exit: bool,
    /// The most bytes that were live at once. It is measured apart from the sites, and need not
    /// equal their sum.
    pub peak_bytes: u64,
    /// Nanoseconds and live bytes, in order of time.
    pub timeline: Vec<(u64, u64)>,
    pub sites: Vec<Site>,
    pub dropped: Dropped,
    /// `mimalloc`, `system` or `other`.
    #[serde(default)]
    pub heap: Option<String>,
    /// In order of time.
    #[serde(default)]
    pub resident: Vec<Reading>,
    #[serde(default)]
    pub mappings: Vec<MappingSite>,
    #[serde(default)]
    pub runtime: Option<Runtime>,
    /// In the base of a comparison, it only holds the figures that stand for a replaced worker.
    #[serde(skip)]
    pub is_stand_in: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It exited, crashed or was killed.
    #[default]
    Ended,
    /// It executed another program, so what it had not freed is no leak.
    Replaced,
    /// It was still running when the profile was taken.
    Running,
}

/// One that has a heap and generated code of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Runtime {
    Node,
    Java,
}

/// What one call stack allocated in one process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub stack: StackId,
    pub figures: Figures,
    /// Requested bytes. Any buckets will do, and empty ones are left out.
    pub sizes: Vec<Bucket>,
    /// Nanoseconds, for the blocks that were freed.
    pub lifetimes: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub allocated: Amount,
    /// Live when the process's heap was at its largest.
    pub peak: Amount,
    /// Live at the end.
    pub live: Amount,
}

/// What a process's full tables could not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// Allocations whose stack found no room. They are in no site.
    pub unattributed: Amount,
    /// Allocations that count in their site's `allocated` but were not followed until their free.
    pub untracked: Amount,
}

impl Profile {
    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.processes.iter().flat_map(|process| &process.sites)
    }

    /// Its `peak` is the sum of each process's own.
    pub fn total(&self) -> Figures {
        let mut total = Figures::default();
        self.processes.iter().for_each(|process| total += process.total());
        total
    }

    /// Takes the status of the command, whose process is the first that `runner` started.
    pub fn note_status(&mut self, runner: u32, status: ExitStatus) {
        let pid = self.processes.iter().find(|it| it.parent == runner).map(|it| it.pid);
        let last = self.processes.iter_mut().rfind(|it| Some(it.pid) == pid);
        let Some(process) = last else { return };
        let name = |signal| signal_name(signal).map_or(format!("signal {signal}"), str::to_owned);
        process.killed_by = status.signal().map(name);
        process.skipped_exit &= process.killed_by.is_some();
    }

    pub fn is_running(&self) -> bool {
        self.processes.iter().any(|process| process.ending == Ending::Running)
    }

    /// Whether the two were taken of one run, at least one of them while it went on.
    pub fn is_of_the_run_of(&self, other: &Self) -> bool {
        self.started_unix_ns == other.started_unix_ns && (self.is_running() || other.is_running())
    }

    pub fn killed_by(&self) -> Option<&str> {
        self.processes.iter().find_map(|process| process.killed_by.as_deref())
    }

    pub fn command_line(&self) -> String {
        shell_words::join(&self.command)
    }

    /// Whatever makes the figures or the names less than they seem, a sentence each.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.notes.clone();
        caveats.extend(self.caveat_of_dropped_stacks());
        caveats.extend(self.caveat_of(
            |dropped| dropped.untracked,
            "the table of live blocks was full, so they have no lifetime and never count as live",
        ));
        if self.dropped_processes > 0 {
            let count = Count(self.dropped_processes);
            caveats.push(format!("dropped {count} processes: the table of processes was full."));
        }
        let unread = self.code.unread_modules();
        if !unread.is_empty() {
            let unread = unread.join(", ");
            caveats.push(format!("no names from files that had gone or changed: {unread}."));
        }
        caveats
    }

    pub fn caveat_of_dropped_stacks(&self) -> Option<String> {
        let why = "the table of stacks was full, so their callers are unknown";
        self.caveat_of(|dropped| dropped.unattributed, why)
    }

    fn caveat_of(&self, part: fn(&Dropped) -> Amount, why: &str) -> Option<String> {
        let mut lost = Amount::default();
        self.processes.iter().for_each(|process| lost += part(&process.dropped));
        let (count, bytes) = (Count(lost.count.round() as u64), Bytes(lost.bytes as u64));
        (lost.count > 0.0).then(|| format!("dropped {bytes} in {count} blocks: {why}."))
    }
}

impl Process {
    /// Such as `sort -n (pid 7)`.
    pub fn title(&self) -> String {
        let program = self.command.split(' ').next().unwrap_or_default();
        let command = &self.command[program.rfind('/').map_or(0, |slash| slash + 1)..];
        format!("{} (pid {})", clipped(command, 30), self.pid)
    }

    pub fn total(&self) -> Figures {
        let mut total = Figures { allocated: self.dropped.unattributed, ..Figures::default() };
        self.sites.iter().for_each(|site| total += site.figures);
        total
    }
}
