//! Comparing like with like among workers that are replaced, between two snapshots of one run.
//!
//! A snapshot catches each worker at some age, so a new one may hold more than the one before it did
//! in the base and still be no larger than that became.

use std::collections::BTreeMap;

use crate::runner::base::units::Bytes;
use crate::runner::profile::recording::resident::Reading;
use crate::runner::profile::recording::{Amount, Code, Ending, Figures, Process, Profile, Site};

/// The indices of the processes that have the same parent and command.
fn pools(profile: &Profile) -> impl Iterator<Item = Vec<usize>> + use<> {
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for (index, process) in
        profile.processes.iter().enumerate().filter(|(_, it)| it.ending != Ending::Replaced)
    {
        pools.entry((process.parent, process.command.clone())).or_default().push(index);
    }
    pools.into_values()
}

/// At the end of a run all have ended, and those that had a successor hold nothing.
fn has_gone(profile: &Profile, pool: &[usize], index: usize) -> bool {
    let process = &profile.processes[index];
    match profile.is_running() {
        true => process.ending != Ending::Running,
        false => pool
            .last()
            .is_some_and(|&last| profile.processes[last].started_ns() > process.last_seen_ns()),
    }
}

/// In `base`, puts what the replaced workers reached in place of what they then held.
pub fn level(now: &mut Profile, base: &mut Profile) {
    let was_running = |base: &Profile, process: &Process| {
        base.processes.iter().position(|it| it.pid == process.pid && it.ending == Ending::Running)
    };
    let (mut stand_ins, mut replaced, mut held, mut reached) = (Vec::new(), 0, 0.0, 0.0);
    for pool in pools(now).filter(|pool| pool.len() > 1) {
        let (mut gone, mut new): (Vec<usize>, Vec<usize>) =
            pool.iter().partition(|&&it| has_gone(now, &pool, it));
        gone.iter().for_each(|&index| now.processes[index].forget_live_blocks());
        new.retain(|&index| was_running(base, &now.processes[index]).is_none());
        gone.sort_by_key(|&index| {
            let process = &now.processes[index];
            (was_running(base, process).is_none(), process.started_ns().abs_diff(base.duration_ns))
        });
        // A pool that began after the base, or has more workers than ever, has grown.
        new.truncate(gone.len());
        if new.is_empty()
            || pool.iter().all(|&index| now.processes[index].started_ns() > base.duration_ns)
        {
            continue;
        }
        let latest = |it: &Process| it.resident.last().map_or(0, Reading::share);
        let most = |it: &Process| it.resident.iter().map(Reading::share).max().unwrap_or(0);
        let pss = |indices: &[usize], part: &dyn Fn(&Process) -> u64| {
            indices.iter().map(|&index| part(&now.processes[index])).fold(0, u64::saturating_add)
        };
        let mut allowed_pss = pss(&new, &latest).min(pss(&gone[..new.len()], &most));
        for index in
            gone.iter().filter_map(|&it| was_running(base, &now.processes[it])).collect::<Vec<_>>()
        {
            held += base.processes[index].total().live.bytes;
            allowed_pss = allowed_pss.saturating_sub(latest(&base.processes[index]));
            base.processes[index].forget_live_blocks();
        }
        base.other_pss_bytes = base.other_pss_bytes.saturating_add(allowed_pss);
        let as_live = |indices: &[usize], part: fn(&Figures) -> Amount| -> Vec<Process> {
            let site = |it: &Site| Site {
                stack: it.stack,
                figures: Figures { live: part(&it.figures), ..Figures::default() },
                ..Site::default()
            };
            let process = |&index: &usize| {
                let Process { pid, command, sites, .. } = &now.processes[index];
                Process {
                    pid: *pid,
                    command: command.clone(),
                    sites: sites.iter().map(site).collect(),
                    is_stand_in: true,
                    ..Process::default()
                }
            };
            indices.iter().map(process).collect()
        };
        let [current, earlier] =
            [as_live(&new, |it| it.live), as_live(&gone[..new.len()], |it| it.peak)];
        let bytes =
            |processes: &[Process]| processes.iter().map(|it| it.total().live.bytes).sum::<f64>();
        (replaced, reached) = (replaced + new.len(), reached + bytes(&earlier));
        stand_ins.extend(if bytes(&current) <= bytes(&earlier) { current } else { earlier });
    }
    if replaced == 0 {
        return;
    }
    let (code, ids) = Code::merged([&base.code, &now.code]);
    base.processes.iter_mut().for_each(|process| process.renumber_stacks(&ids[0]));
    stand_ins.iter_mut().for_each(|process| process.renumber_stacks(&ids[1]));
    base.processes.extend(stand_ins);
    base.code = Code { shows_packages: base.code.shows_packages, ..code };
    now.notes.push(format!(
        "workers have been replaced ({replaced}). The earlier ones held {} in the base and reached {}, and the new ones count as growth only beyond that. Two snapshots within one worker's life show how it grows.",
        Bytes(held as u64),
        Bytes(reached as u64)
    ));
}
