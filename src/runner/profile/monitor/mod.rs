//! Sampling every session, and working out rates from one sample to the next.

pub mod prometheus;
mod row;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::Result;

pub use self::row::{Row, TopSite};
use crate::runner::os::{memory, process_tree};
use crate::runner::profile::live::live_sites;
use crate::runner::profile::recording::callers::{self, Caller, heaviest};
use crate::runner::profile::recording::{CodeBuilder, Estimate, Symbolizer};
use crate::runner::session::members::{self, Description, Member, SessionId};
use crate::runner::session::{Counters, ProcessStats, Session};

pub const TOP_SITES: usize = 10;

/// Where a process's counters were, and what they said.
struct Reading {
    session: SessionId,
    record: usize,
    counters: Counters,
    time: Instant,
    first_live_bytes: u64,
    first_anonymous_bytes: Option<u64>,
}

/// The live bytes of each function, when a process's sites were first read.
type Baseline = HashMap<(String, Option<String>), Estimate>;

#[derive(Default)]
pub struct Monitor {
    /// The process whose tree is wanted. None for all.
    root: Option<u32>,
    sessions: HashMap<SessionId, Session>,
    readings: HashMap<u32, Reading>,
    baselines: HashMap<(SessionId, usize), Baseline>,
    symbolizer: Symbolizer,
    /// Why the last sample had to leave processes out.
    pub problems: Vec<String>,
}

impl Monitor {
    pub fn of_tree(root: Option<u32>) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn sample(&mut self) -> Result<Vec<Row>> {
        let earlier = std::mem::take(&mut self.readings);
        self.sessions.clear();
        self.problems.clear();
        let mut rows = Vec::new();
        let open = |(id, members): (_, Vec<_>)| {
            (members::open(id, &members).and_then(Session::open), id, members)
        };
        let tree = self
            .root
            .map(|root| process_tree::family(root).iter().map(|it| it.pid).collect::<HashSet<_>>());
        let is_wanted =
            |member: &Member| tree.as_ref().is_none_or(|tree| tree.contains(&member.pid));
        let sessions = members::by_session()?.into_iter();
        let mut found: Vec<_> =
            sessions.filter(|(_, members)| members.iter().any(is_wanted)).map(open).collect();
        found.iter_mut().for_each(|(_, _, members)| members.retain(is_wanted));
        // After an attach a process can be in two, and the first is shown.
        found.sort_by_key(|(session, ..)| !session.as_ref().is_ok_and(Session::has_profiler));
        for (session, id, members) in found {
            match session {
                Ok(session) if session.has_lapsed() => {}
                Ok(session) => rows.extend(self.read(id, session, &members, &earlier)),
                Err(error) => {
                    let running = members.iter().find(|it| members::describe(it.pid).is_some());
                    let problem =
                        running.map(|it| format!("cannot show process {}: {error:#}", it.pid));
                    self.problems.extend(problem);
                }
            }
        }
        let read: HashSet<_> = self.readings.values().map(|it| (it.session, it.record)).collect();
        self.baselines.retain(|place, _| read.contains(place));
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
            let (record, counters) = (stats.index, stats.counters);
            let before = earlier.get(&pid).filter(|it| (it.session, it.record) == (id, record));
            let first_live_bytes = before.map_or(counters.live_bytes, |it| it.first_live_bytes);
            let plain = row(pid, description, stats);
            let first_anonymous_bytes =
                before.map_or(plain.anonymous_bytes, |it| it.first_anonymous_bytes);
            let now = Reading {
                session: id,
                record,
                counters,
                time,
                first_live_bytes,
                first_anonymous_bytes,
            };
            let rate = |counter| before.map(|before| now.rate_since(before, counter));
            let row = Row {
                allocations_per_second: rate(|counters| counters.allocations),
                bytes_per_second: rate(|counters| counters.bytes_requested),
                live_growth_bytes: before
                    .map(|_| counters.live_bytes.wrapping_sub(first_live_bytes) as i64),
                resident_growth_bytes: before
                    .and(plain.anonymous_bytes)
                    .zip(first_anonymous_bytes)
                    .map(|(now, first)| now.wrapping_sub(first) as i64),
                ..plain
            };
            if let Entry::Vacant(place) = self.readings.entry(pid) {
                place.insert(now);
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

    /// Those that have allocated, hold or have gained the most, by bytes allocated.
    pub fn top_sites(&mut self, pid: u32) -> Option<Vec<TopSite>> {
        let Reading { session, record, .. } = self.readings.get(&pid)?;
        let mut builder = CodeBuilder::default();
        let sites = live_sites(self.sessions.get(session)?, *record, &mut builder)?;
        let code = self.symbolizer.symbolize(builder);
        let mut callers = callers::gather(&code, sites.iter());
        let holders = heaviest(&callers, TOP_SITES, |caller| caller.figures.live.bytes);
        let key = |it: &Caller| (it.identity.0.to_owned(), it.identity.1.map(str::to_owned));
        let is_first = !self.baselines.contains_key(&(*session, *record));
        let live = || callers.iter().map(|it| (key(it), it.figures.live.bytes())).collect();
        let baseline = self.baselines.entry((*session, *record)).or_insert_with(live);
        let growth = |it: &Caller| {
            it.figures.live.bytes() - baseline.get(&key(it)).copied().unwrap_or_default()
        };
        let growers = heaviest(&callers, TOP_SITES, |caller| growth(caller).value);
        let holders: Vec<_> =
            holders.iter().chain(&growers).map(|caller| caller.identity).collect();
        callers.sort_by(|a, b| b.figures.allocated.bytes.total_cmp(&a.figures.allocated.bytes));
        let kept = callers.iter().enumerate();
        let kept =
            kept.filter(|(rank, caller)| *rank < TOP_SITES || holders.contains(&caller.identity));
        Some(
            kept.map(|(_, caller)| top_site(caller, (!is_first).then(|| growth(caller)))).collect(),
        )
    }
}

impl Reading {
    fn rate_since(&self, before: &Self, counter: fn(&Counters) -> u64) -> u64 {
        let gained = counter(&self.counters).saturating_sub(counter(&before.counters));
        (gained as f64 / (self.time - before.time).as_secs_f64()).round() as u64
    }
}

fn row(pid: u32, description: Description, stats: &ProcessStats) -> Row {
    let (residency, pss_bytes) = memory::residency_and_pss(pid).unzip();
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
        pss_bytes,
        resident_bytes: description.resident_bytes,
        anonymous_bytes: residency.map(|residency| residency.anonymous_bytes),
        huge_bytes: residency.map(|residency| residency.huge_bytes),
        ..Row::default()
    }
}

fn top_site(Caller { chain, figures, .. }: &Caller, growth: Option<Estimate>) -> TopSite {
    let whole = |figure: f64| figure.round() as u64;
    TopSite {
        function: chain[0].to_owned(),
        callers: chain[1..].iter().map(|&name| name.to_owned()).collect(),
        allocations: whole(figures.allocated.count),
        allocated_bytes: whole(figures.allocated.bytes),
        allocated_bytes_error: whole(figures.allocated.bytes().margin()),
        live_bytes: whole(figures.live.bytes),
        live_bytes_error: whole(figures.live.bytes().margin()),
        live_growth_bytes: growth.map(|it| it.value.round() as i64),
        live_growth_bytes_error: growth.map(|it| whole(it.margin())),
    }
}
