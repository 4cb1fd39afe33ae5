//! Taking profiles of a session, while its processes run or afterwards.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};

use super::assemble;
use super::reader::Reader;
use super::recording::resident::MappingSite;
use super::recording::{
    Amount, Ending, Figures, Process, Profile, Runtime, Site, StackId, Symbolizer,
};
use super::resident::{History, ResidentWatch, is_allocators};
use super::runtimes::{Switches, java};
use crate::protocol::mappings::MAPPING_BIN;
use crate::protocol::profile::clock::Clock;
use crate::protocol::profile::{View, Weight};
use crate::runner::session::{ProcessStats, Session, Snapshot};

const ATTACHED: &str =
    "blocks from before sampling began are in no site, but count in the peak and as resident.";

const CHARGED: &str = "a library has an allocator of its own, or the heap is older than the profile. Its resident memory counts under the lines that were running as it grew.";
const NAMESPACES: &str = "dlmopen has loaded a second libc, whose malloc the profiler cannot see. What that namespace allocates counts among the program's own mappings.";
/// Less than this may be a thread's stack or some table.
const LEAST_CHARGED_BYTES: u64 = 16 << 20;

/// Kept, so that later snapshots and other sessions read no binary again.
static SYMBOLIZER: LazyLock<Mutex<Symbolizer>> = LazyLock::new(Mutex::default);

pub struct Capture<'a> {
    pub session: &'a Session,
    pub tables: View<'a>,
    /// The process that the session began in, if it was running already.
    pub attached_pid: Option<u32>,
    pub switches: Switches,
    pub(super) watch: ResidentWatch<'a>,
    command: Vec<String>,
    clock: Clock,
}

impl<'a> Capture<'a> {
    /// The session's tables have been initialised.
    pub fn new(session: &'a Session, command: Vec<String>) -> Result<Self> {
        let tables = View::new(session.extension()).context("the session has no profile")?;
        let (first_tick, tick_length) = (&tables.header.first_tick, &tables.header.tick_length);
        let clock =
            Clock { first_tick: first_tick.load(Relaxed), tick_length: tick_length.load(Relaxed) };
        let (watch, switches) = (ResidentWatch::new(session, tables, clock), Switches::default());
        Ok(Self { session, tables, attached_pid: None, switches, watch, command, clock })
    }

    /// The processes as they stand.
    pub fn now(&mut self) -> Profile {
        self.now_and_then(|| ())
    }

    /// The same, with `done` called as soon as the processes are no longer needed.
    pub fn now_and_then(&mut self, done: impl FnOnce()) -> Profile {
        self.watch.read_all();
        self.tend_runtimes();
        let snapshot = self.session.snapshot();
        done();
        self.profile(&snapshot, true)
    }

    /// Fetches each JVM's names, and removes each Node's log.
    pub fn tend_runtimes(&self) {
        for (index, history) in
            self.watch.histories().filter(|(index, _)| self.watch.is_running(*index))
        {
            let own_pid = self.session.view().processes[index].pid.load(Relaxed);
            match history.runtime.zip(history.pid) {
                Some((Runtime::Java, pid)) => _ = java::fetch_map(pid, own_pid),
                Some((Runtime::Node, _)) => self.switches.remove_logs(own_pid, &history.folders),
                None => {}
            }
        }
    }

    /// Call this after the last profile.
    pub fn remove_files(&self) {
        for (index, history) in self.watch.histories().filter(|(_, it)| it.runtime.is_some()) {
            let own_pid = self.session.view().processes[index].pid.load(Relaxed);
            self.switches.remove_map(own_pid);
            self.switches.remove_logs(own_pid, &history.folders);
        }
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
        let (mut has_charges, mut has_namespaces) = (false, false);
        let extend = |process: &mut Process, stats: &ProcessStats, reader: &mut Reader| {
            let history = watch.history(stats.index).unwrap_or(&unseen);
            process.pid = history.pid.unwrap_or(process.pid);
            process.parent = stats.forked_from.and_then(outer_pid).unwrap_or(process.parent);
            process.heap = Some(stats.heap_name().to_owned());
            process.resident = history.readings();
            if any_running && watch.is_running(stats.index) {
                (process.ending, process.skipped_exit) = (Ending::Running, false);
            }
            process.runtime = history.runtime;
            let charged = charged_sites(process, reader.charges(stats.index), attached);
            has_charges |= !charged.is_empty();
            has_namespaces |= history.has_second_libc;
            process.sites.extend(charged);
            let own = bins
                .get(&stats.index)
                .into_iter()
                .flatten()
                .filter(|&&it| !is_allocators(tables, it));
            process.mappings = own.filter_map(|&it| mapping(tables, it, history, reader)).collect();
            // The heap was not empty when sampling began.
            if attached && process.timeline.len() > 1 {
                process.timeline.remove(0);
            }
        };
        let mut symbolizer = SYMBOLIZER.lock().unwrap_or_else(PoisonError::into_inner);
        let mut profile =
            assemble::complete(run, tables, snapshot, any_running, &mut symbolizer, extend);
        let notes = [
            has_charges.then(|| CHARGED.into()),
            has_namespaces.then(|| NAMESPACES.into()),
            self.switches.note(&profile),
        ];
        profile.notes.extend(notes.into_iter().flatten());
        profile
    }
}

/// The charges say where a process grew outside its blocks, and its readings say by how much.
fn charged_sites(
    process: &Process,
    charges: Vec<(StackId, Weight)>,
    is_attached: bool,
) -> Vec<Site> {
    let sizes = || process.resident.iter().map(|reading| reading.mappings_bytes);
    let before = sizes().next().filter(|_| is_attached).unwrap_or(0);
    let [most, latest] =
        [sizes().max(), sizes().next_back()].map(|it| it.unwrap_or(0).saturating_sub(before));
    // Such an allocator keeps its memory to the end, which is no sign of a leak.
    let latest = if process.ending == Ending::Running || process.skipped_exit { latest } else { 0 };
    let charged: f64 = charges.iter().map(|(_, weight)| weight.bytes as f64).sum();
    let site = |(stack, Weight { count, bytes })| {
        let amount = |real: u64| {
            let share = (real as f64 / charged).min(1.0);
            Amount {
                count: (count as f64 * share).ceil(),
                bytes: bytes as f64 * share,
                ..Amount::default()
            }
        };
        let figures = Figures { allocated: amount(most), peak: amount(most), live: amount(latest) };
        Site { stack, figures, ..Site::default() }
    };
    let is_real = most >= LEAST_CHARGED_BYTES && charged > 0.0;
    charges.into_iter().filter(|_| is_real).map(site).collect()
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
