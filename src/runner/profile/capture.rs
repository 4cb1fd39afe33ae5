//! Taking profiles of a session, while its processes run or afterwards.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::{Context, Result};

use super::assemble;
use super::reader::Reader;
use super::recording::resident::MappingSite;
use super::recording::{Ending, Process, Profile, Symbolizer};
use super::resident::{History, ResidentWatch};
use crate::protocol::mappings::MAPPING_BIN;
use crate::protocol::profile::clock::Clock;
use crate::protocol::profile::{View, Weight};
use crate::runner::session::{ProcessStats, Session, Snapshot};

const ATTACHED: &str =
    "blocks from before sampling began are in no site, but count in the peak and as resident.";

pub struct Capture<'a> {
    pub session: &'a Session,
    pub tables: View<'a>,
    /// The process that the session began in, if it was running already.
    pub attached_pid: Option<u32>,
    pub(super) watch: ResidentWatch<'a>,
    command: Vec<String>,
    clock: Clock,
    /// Kept, so that later snapshots read no binary again.
    symbolizer: Symbolizer,
}

impl<'a> Capture<'a> {
    /// The session's tables have been initialised.
    pub fn new(session: &'a Session, command: Vec<String>) -> Result<Self> {
        let tables = View::new(session.extension()).context("the session has no profile")?;
        let (first_tick, tick_length) = (&tables.header.first_tick, &tables.header.tick_length);
        let clock =
            Clock { first_tick: first_tick.load(Relaxed), tick_length: tick_length.load(Relaxed) };
        let (watch, symbolizer) = (ResidentWatch::new(session, clock), Symbolizer::default());
        Ok(Self { session, tables, attached_pid: None, watch, command, clock, symbolizer })
    }

    /// The processes as they stand.
    pub fn now(&mut self) -> Profile {
        self.now_and_then(|| ())
    }

    /// The same, with `done` called as soon as the processes are no longer needed.
    pub fn now_and_then(&mut self, done: impl FnOnce()) -> Profile {
        self.watch.read_all();
        let snapshot = self.session.snapshot();
        done();
        self.profile(&snapshot, true)
    }

    pub fn profile(&mut self, snapshot: &Snapshot, any_running: bool) -> Profile {
        let (tables, header, watch) = (self.tables, self.session.view().header, &self.watch);
        let attached = header.lease.load(Relaxed) != 0;
        let run = Profile {
            command: self.command.clone(),
            started_unix_ns: header.started_unix_ns.load(Relaxed),
            duration_ns: self.clock.now(),
            sample_bytes: Some(tables.header.sample_bytes.load(Relaxed)).filter(|&it| it != 0),
            attached,
            notes: Vec::from_iter(attached.then(|| ATTACHED.to_owned())),
            ..Profile::default()
        };
        let (bins, unseen) = (mapping_bins(tables), History::default());
        let outer_pid = |index: usize| watch.history(index)?.pid;
        let extend = |process: &mut Process, stats: &ProcessStats, reader: &mut Reader| {
            let history = watch.history(stats.index).unwrap_or(&unseen);
            process.pid = history.pid.unwrap_or(process.pid);
            process.parent = stats.forked_from.and_then(outer_pid).unwrap_or(process.parent);
            process.heap = Some(stats.heap_name().to_owned());
            process.resident = history.readings();
            let own = bins.get(&stats.index).into_iter().flatten();
            process.mappings = own.filter_map(|&it| mapping(tables, it, history, reader)).collect();
            if any_running && watch.is_running(stats.index) {
                (process.ending, process.skipped_exit) = (Ending::Running, false);
            }
            // The heap was not empty when sampling began.
            if attached && process.timeline.len() > 1 {
                process.timeline.remove(0);
            }
        };
        assemble::complete(run, tables, snapshot, any_running, &mut self.symbolizer, extend)
    }
}

/// By the index of their process.
fn mapping_bins(tables: View) -> HashMap<usize, Vec<u32>> {
    let claimed = tables.bins.iter().take(tables.header.bins_claimed.load(Relaxed) as usize);
    let mut bins = HashMap::<_, Vec<_>>::new();
    for (index, bin) in (0..).zip(claimed) {
        if let Some(process) = bin.owner.load(Acquire).checked_sub(MAPPING_BIN + 1) {
            bins.entry(process as usize).or_default().push(index);
        }
    }
    bins
}

fn mapping(
    tables: View,
    index: u32,
    history: &History,
    reader: &mut Reader,
) -> Option<MappingSite> {
    let bin = &tables.bins[index as usize];
    let bytes_in = |by_bin: &Option<HashMap<u32, u64>>| {
        by_bin.as_ref().map(|by_bin| by_bin.get(&index).copied().unwrap_or(0))
    };
    Some(MappingSite {
        stack: reader.stack(bin)?,
        calls: bin.allocated.get().count / Weight::ONE,
        mapped_bytes: bin.live.get().bytes / Weight::ONE,
        resident_bytes: bytes_in(&history.latest_by_bin),
        resident_bytes_at_peak: bytes_in(&history.peak_by_bin),
    })
}
