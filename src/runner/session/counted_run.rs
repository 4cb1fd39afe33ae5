//! Running a command in a session, and telling the user what its counters say.

use anyhow::Result;

use super::watch::MemoryWatch;
use super::{Session, Snapshot, advice, summary};
use crate::protocol::settings::Settings;
use crate::runner::base::output;
use crate::runner::launch::Launch;
use crate::runner::launch::supervise::{self, Ending};

pub struct CountedRun<'a> {
    pub launch: &'a Launch,
    /// Made for the launch's environment.
    pub session: &'a Session,
    pub settings: &'a Settings<'a>,
    pub wait_all: bool,
    /// Whether to sample the processes' resident memory while they run.
    pub watch_memory: bool,
}

impl CountedRun<'_> {
    /// Prints the warnings, and with `--stats` the summary.
    pub fn run(self) -> Result<(Ending, Snapshot)> {
        let Self { launch, session, settings, wait_all, watch_memory } = self;
        let mut watch = MemoryWatch::default();
        let mut tick = || if watch_memory { watch.sample(session) } else { supervise::NO_TICK };
        let ending = supervise::run(launch, wait_all, &mut tick)?;
        if ending.others_running {
            tick();
        }
        let mut snapshot = session.snapshot();
        watch.complete(&mut snapshot);
        if settings.stats {
            let (peak, notes) = (ending.peak_resident_bytes, &launch.boost_notes);
            output::tell(&summary::render(&snapshot, peak, settings, notes));
        }
        advice::warnings(&snapshot, settings).into_iter().for_each(output::warn);
        Ok((ending, snapshot))
    }
}
