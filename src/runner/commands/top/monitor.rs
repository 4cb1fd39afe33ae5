//! Sampling every session, and working out rates from one sample to the next.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;

use super::TOP_SITES;
use super::row::{Row, TopSite};
use crate::runner::os::memory;
use crate::runner::profile::live::live_sites;
use crate::runner::profile::recording::callers::{self, Caller, heaviest};
use crate::runner::profile::recording::{CodeBuilder, Symbolizer};
use crate::runner::session::members::{self, Description, Member, SessionId};
use crate::runner::session::{Counters, ProcessStats, Session};

/// Where a process's counters were, and what they said.
struct Reading {
    session: SessionId,
    record: usize,
    counters: Counters,
    time: Instant,
}

#[derive(Default)]
pub struct Monitor {
    sessions: HashMap<SessionId, Session>,
    readings: HashMap<u32, Reading>,
    symbolizer: Symbolizer,
    /// Why the last sample had to leave processes out.
    pub problems: Vec<String>,
}

impl Monitor {
    pub fn sample(&mut self) -> Result<Vec<Row>> {
        let earlier = std::mem::take(&mut self.readings);
        self.sessions.clear();
        self.problems.clear();
        let mut rows = Vec::new();
        for (id, members) in members::by_session()? {
            match members::open(id, &members).and_then(Session::open) {
                Ok(session) => rows.extend(self.read(id, session, &members, &earlier)),
                Err(error) => {
                    let running = members.iter().find(|it| members::describe(it.pid).is_some());
                    let problem =
                        running.map(|it| format!("cannot show process {}: {error:#}", it.pid));
                    self.problems.extend(problem);
                }
            }
        }
        Ok(rows)
    }

    fn read(
        &mut self,
        id: SessionId,
        session: Session,
        members: &[Member],
        earlier: &HashMap<u32, Reading>,
    ) -> Vec<Row> {
        let (snapshot, time) = (session.snapshot(), Instant::now());
        // After an exec or the reuse of a PID, the last record is the running one.
        let latest: HashMap<_, _> = snapshot.processes.iter().map(|it| (it.pid, it)).collect();
        let mut rows = Vec::new();
        for &Member { pid, .. } in members {
            let Some(description) = members::describe(pid) else { continue };
            let Some(stats) = latest.get(&Some(description.own_pid)) else { continue };
            let now = Reading { session: id, record: stats.index, counters: stats.counters, time };
            let before = earlier.get(&pid).filter(|it| (it.session, it.record) == (id, now.record));
            let rate = |counter| before.map(|before| now.rate_since(before, counter));
            let row = Row {
                allocations_per_second: rate(|counters| counters.allocations),
                bytes_per_second: rate(|counters| counters.bytes_requested),
                ..row(pid, description, stats)
            };
            if self.readings.insert(pid, now).is_none() {
                rows.push(row);
            }
        }
        if !rows.is_empty() {
            if snapshot.processes_not_counted > 0 {
                self.problems.push(format!(
                    "the session of process {} is full, so its newest processes are missing",
                    rows[0].pid
                ));
            }
            self.sessions.insert(id, session);
        }
        rows
    }

    /// Those that have allocated the most and those that hold the most, by bytes allocated.
    pub fn top_sites(&mut self, pid: u32) -> Option<Vec<TopSite>> {
        let Reading { session, record, .. } = self.readings.get(&pid)?;
        let mut builder = CodeBuilder::default();
        let sites = live_sites(self.sessions.get(session)?, *record, &mut builder)?;
        let code = self.symbolizer.symbolize(builder);
        let mut callers = callers::gather(&code, sites.iter());
        let holders = heaviest(&callers, TOP_SITES, |caller| caller.figures.live.bytes);
        let holders: Vec<_> = holders.iter().map(|caller| caller.identity).collect();
        callers.sort_by(|a, b| b.figures.allocated.bytes.total_cmp(&a.figures.allocated.bytes));
        let kept = callers.iter().enumerate();
        let kept =
            kept.filter(|(rank, caller)| *rank < TOP_SITES || holders.contains(&caller.identity));
        Some(kept.map(|(_, caller)| top_site(caller)).collect())
    }
}

impl Reading {
    fn rate_since(&self, before: &Self, counter: fn(&Counters) -> u64) -> u64 {
        let gained = counter(&self.counters).saturating_sub(counter(&before.counters));
        (gained as f64 / (self.time - before.time).as_secs_f64()).round() as u64
    }
}

fn row(pid: u32, description: Description, stats: &ProcessStats) -> Row {
    let residency = memory::residency(pid);
    Row {
        pid,
        parent: description.parent,
        program: description.program,
        command: description.command,
        heap: stats.heap_name(),
        allocations: stats.counters.allocations,
        reallocations: stats.counters.reallocations,
        frees: stats.counters.frees,
        bytes_requested: stats.counters.bytes_requested,
        live_bytes: stats.counters.live_bytes,
        peak_live_bytes: stats.counters.peak_live_bytes,
        free_resident_bytes: stats.used_mimalloc.then_some(stats.counters.free_resident_bytes),
        returned_bytes: stats.used_mimalloc.then_some(stats.counters.returned_bytes),
        resident_bytes: description.resident_bytes,
        anonymous_bytes: residency.map(|residency| residency.anonymous_bytes),
        huge_bytes: residency.map(|residency| residency.huge_bytes),
        ..Row::default()
    }
}

fn top_site(Caller { chain, figures, .. }: &Caller) -> TopSite {
    let whole = |figure: f64| figure.round() as u64;
    TopSite {
        function: chain[0].to_owned(),
        callers: chain[1..].iter().map(|&name| name.to_owned()).collect(),
        allocations: whole(figures.allocated.count),
        allocated_bytes: whole(figures.allocated.bytes),
        allocated_bytes_error: whole(figures.allocated.bytes().margin()),
        live_bytes: whole(figures.live.bytes),
        live_bytes_error: whole(figures.live.bytes().margin()),
    }
}
