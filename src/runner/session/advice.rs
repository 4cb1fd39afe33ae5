//! What a user should know before trusting a session's figures, or to get more from the next run.

use super::Snapshot;
use crate::protocol::session::{Capacity, Obstacle};
use crate::protocol::settings::Settings;
use crate::runner::base::output::clipped;
use crate::runner::base::units::Count;
use crate::runner::os;

pub fn warnings(snapshot: &Snapshot, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::from_iter(lack_of_effect(snapshot));
    let Capacity { processes, threads } = Capacity::RUNNER;
    if snapshot.processes_not_counted > 0 {
        let (missed, limit) = (Count(snapshot.processes_not_counted), Count(processes.into()));
        warnings.push(format!("{missed} processes were not counted: the limit is {limit}"));
    }
    if snapshot.threads_not_counted() > 0 {
        let (missed, each, all) = (
            Count(snapshot.threads_not_counted()),
            Count(Capacity::ALONE.threads.into()),
            Count(threads.into()),
        );
        warnings.push(format!("{missed} threads were not counted: the limit is {each} at once in a process, {all} in all"));
    }
    let met = |obstacle: &&Obstacle| {
        snapshot.processes.iter().any(|process| process.obstacles.contains(obstacle))
    };
    let obstacles = Obstacle::ALL.iter().filter(met);
    warnings.extend(
        obstacles.filter_map(|&obstacle| os::huge_page_advice(obstacle, settings.huge_pages)),
    );
    warnings
}

fn lack_of_effect(snapshot: &Snapshot) -> Option<String> {
    let advice = "`mishim doctor -- CMD` can tell more";
    if snapshot.processes.is_empty() {
        return Some(format!("the shim never took effect: no process loaded it; {advice}"));
    }
    let mut bypassing = snapshot.processes.iter().filter(|process| process.bypasses_shim());
    let command = &bypassing.next()?.command;
    let program = clipped(command.split(' ').next().unwrap_or(command), 60);
    let others = match bypassing.count() {
        0 => String::new(),
        more => format!(" and {} more processes", Count(more as u64)),
    };
    Some(format!(
        "the shim never took effect in {program}{others}: another malloc comes first; {advice}"
    ))
}
