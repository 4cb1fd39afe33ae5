//! Proof that a command's `malloc` was the one that a candidate names.
//!
//! In an untimed run the library joins a session, and records there whether calls reached it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Proof;
use crate::runner::measure::job::Ending;
use crate::runner::measure::launchers::is_launcher;
use crate::runner::os::process_tree::Process;
use crate::runner::preload::{Environment, library};
use crate::runner::session::{ProcessStats, Session};

const NOT_LOADED: &str = "did not load the library (a system, hardened or restricted program)";

/// The library that a candidate inserts.
pub struct Claim(PathBuf);

impl Claim {
    /// None for a program that is left on the system's allocator, which needs no proof.
    pub fn of(library: Option<&Path>, _variables: &[(String, String)]) -> Option<Self> {
        library.map(|library| Self(library.to_owned()))
    }
}

/// Gathers the evidence from one run.
pub struct MallocProbe {
    session: Session,
    /// The name and processor time of each process, when last seen.
    seen: BTreeMap<u32, (String, f64)>,
}

impl MallocProbe {
    pub fn attach(environment: &mut Environment) -> Result<Self> {
        Ok(Self { session: Session::create(0, environment)?, seen: BTreeMap::new() })
    }

    pub fn observe(&mut self, processes: &[Process]) {
        let known = processes.iter().filter(|process| !process.name.is_empty());
        self.seen.extend(
            known.map(|process| (process.pid, (process.name.clone(), process.own.seconds()))),
        );
    }

    /// No program ever waits for this probe.
    pub fn stop_listening(&mut self) {}

    pub fn judge(self, claim: &Claim, ending: Option<&Ending>, _own_malloc_counts: bool) -> Proof {
        if !library::is_shim(&claim.0) {
            let remark = "on macOS only mishim's own libraries can prove that they are in use";
            return Proof { active: false, remark: Some(remark.into()) };
        }
        let processes = self.session.snapshot().processes;
        let is_user =
            |process: &ProcessStats| !process.shadowed && process.counters.allocations > 0;
        let mut others: Vec<_> = (self.seen.iter())
            .map(|(&pid, seen)| (processes.iter().rfind(|process| process.pid == Some(pid)), seen))
            .filter(|(record, _)| record.is_none_or(|record| record.shadowed))
            .collect();
        others.sort_by(|(_, (_, a)), (_, (_, b))| b.total_cmp(a));
        let missed: f64 = others.iter().map(|(_, (_, seconds))| seconds).sum();
        let seen: f64 = self.seen.values().map(|(_, seconds)| seconds).sum();
        let total = ending.map_or(0.0, |ending| ending.usage.seconds()).max(seen);
        let active = processes.iter().any(is_user) && missed <= total / 2.0;

        let worth_naming = others.iter().filter(|(_, (name, _))| !active || !is_launcher(name));
        let reasons = worth_naming.take(3).map(|(record, (name, _))| match record {
            Some(_) => format!("{name} loaded the library, but its malloc calls went elsewhere"),
            None => format!("{name} {NOT_LOADED}"),
        });
        let remark = match reasons.collect::<Vec<_>>().join("; ") {
            reasons if !reasons.is_empty() => Some(reasons),
            _ if active => None,
            _ if processes.is_empty() => Some(format!("the program {NOT_LOADED}")),
            _ => Some("no malloc call reached the library".into()),
        };
        Proof { active, remark }
    }
}
