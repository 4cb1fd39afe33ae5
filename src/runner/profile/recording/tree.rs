//! The figures of all a profile's processes together.

use super::resident::Reading;
use super::{Amount, Ending, Process, Profile};

impl Process {
    pub fn started_ns(&self) -> u64 {
        self.timeline.first().map_or(0, |&(time, _)| time)
    }

    pub fn last_seen_ns(&self) -> u64 {
        let allocated = self.timeline.last().map_or(0, |&(time, _)| time);
        allocated.max(self.resident.last().map_or(0, |reading| reading.time_ns))
    }

    pub fn forget_live_blocks(&mut self) {
        self.sites.iter_mut().for_each(|site| site.figures.live = Amount::default());
    }
}

impl Profile {
    /// In a snapshot, "live" means now, and a process that has ended holds nothing.
    pub fn forget_the_dead(&mut self) {
        let is_snapshot = self.is_running();
        let dead =
            self.processes.iter_mut().filter(|it| is_snapshot && it.ending != Ending::Running);
        dead.for_each(Process::forget_live_blocks);
    }

    /// The tree's PSS: now, or for a run that has ended at its highest. None without readings.
    pub fn pss_bytes(&self) -> Option<u64> {
        let measured = self.processes.iter().filter(|process| !process.resident.is_empty());
        if self.is_running() {
            let running = measured.filter(|process| process.ending == Ending::Running);
            let sizes = running.filter_map(|process| process.resident.last().map(Reading::share));
            return Some(sizes.reduce(u64::saturating_add)?.saturating_add(self.other_pss_bytes));
        }
        let mut steps = Vec::new();
        for process in measured {
            let mut before = 0;
            let readings = process.resident.iter().map(|it| (it.time_ns, i128::from(it.share())));
            let end = process.resident.last().map(|last| (last.time_ns.saturating_add(1), 0));
            steps.extend(
                readings
                    .chain(end)
                    .map(|(time, size)| (time, size - std::mem::replace(&mut before, size))),
            );
        }
        steps.sort_unstable();
        let levels = steps.iter().scan(0, |level, (_, step)| {
            *level += step;
            Some(*level)
        });
        levels.max().map(|highest| highest.clamp(0, u64::MAX.into()) as u64)
    }

    pub fn pss_title(&self) -> &'static str {
        if self.is_running() {
            "resident now, shared pages once (PSS)"
        } else {
            "resident at the peak, shared pages once (PSS)"
        }
    }

    /// Profiles of earlier releases have only resident sizes.
    pub fn lacks_pss(&self) -> bool {
        self.processes.iter().flat_map(|it| &it.resident).any(|reading| reading.pss_bytes.is_none())
    }
}
