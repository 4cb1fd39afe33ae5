//! A session's counters as plain data. Whatever its memory holds, reading it cannot fail.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::residency::Residency;
use crate::protocol::session::{
    HeapState, Obstacle, Process, SIZE_CLASSES, Tally, UNKNOWN_PID, View,
};
use crate::protocol::settings::ZoneModel;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub allocations: u64,
    pub reallocations: u64,
    pub frees: u64,
    pub bytes_requested: u64,
    pub live_bytes: u64,
    pub peak_live_bytes: u64,
    /// These two are of mimalloc's heap alone.
    pub free_resident_bytes: u64,
    pub returned_bytes: u64,
    pub size_classes: [u64; SIZE_CLASSES],
}

impl Counters {
    /// The sum, but for the peak: processes peak at different times, so that is the larger one.
    fn plus(self, other: &Self) -> Self {
        Self {
            allocations: self.allocations.saturating_add(other.allocations),
            reallocations: self.reallocations.saturating_add(other.reallocations),
            frees: self.frees.saturating_add(other.frees),
            bytes_requested: self.bytes_requested.saturating_add(other.bytes_requested),
            live_bytes: self.live_bytes.saturating_add(other.live_bytes),
            peak_live_bytes: self.peak_live_bytes.max(other.peak_live_bytes),
            free_resident_bytes: self.free_resident_bytes.saturating_add(other.free_resident_bytes),
            returned_bytes: self.returned_bytes.saturating_add(other.returned_bytes),
            size_classes: std::array::from_fn(|class| {
                self.size_classes[class].saturating_add(other.size_classes[class])
            }),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BoostResult {
    pub boost: Boost,
    pub outcome: Outcome,
    pub amount: u64,
    pub private_bytes: u64,
}

/// One program in one process.
#[derive(Clone, Debug)]
pub struct ProcessStats {
    /// Its record's place in the session.
    pub index: usize,
    /// `None` for a child forked under a seccomp filter.
    pub pid: Option<u32>,
    pub parent: Option<u32>,
    pub forked_from: Option<usize>,
    pub command: String,
    pub heap: HeapState,
    pub used_mimalloc: bool,
    /// Whether the background thread has run in it.
    pub ran_thread: bool,
    /// Whether another `malloc` comes before the shim's.
    pub shadowed: bool,
    /// Whether it ended through `exit`.
    pub exited: bool,
    /// The route by which the zone model has freed a block.
    pub zone_model: Option<ZoneModel>,
    pub obstacles: Vec<Obstacle>,
    pub boosts: Vec<BoostResult>,
    pub counters: Counters,
    pub threads_not_counted: u64,
    /// When its private memory was the largest that anyone saw.
    pub residency: Option<Residency>,
    pub peak_resident_bytes: Option<u64>,
}

impl ProcessStats {
    fn read(index: usize, record: &Process, tally: &Tally) -> Option<Self> {
        let known = |pid: u32| Some(pid).filter(|pid| ![0, UNKNOWN_PID].contains(pid));
        let pid = Some(record.pid.load(Acquire)).filter(|&pid| pid != 0)?;
        let command: Vec<u8> = record
            .command
            .iter()
            .map(|byte| byte.load(Relaxed))
            .take_while(|&byte| byte != 0)
            .collect();
        let obstacles = Obstacle::ALL
            .iter()
            .filter(|&&obstacle| record.obstacles.load(Relaxed) >> obstacle as u8 & 1 != 0);
        let boosts = Boost::ALL.iter().zip(&record.boosts).filter_map(|(&boost, result)| {
            let outcome = Outcome::from_code(result.outcome.load(Relaxed))
                .filter(|&outcome| outcome != Outcome::NotAsked)?;
            Some(BoostResult {
                boost,
                outcome,
                amount: result.amount.load(Relaxed),
                private_bytes: result.private_bytes.load(Relaxed),
            })
        });
        let residency = Residency {
            anonymous_bytes: record.final_anonymous_bytes.load(Relaxed),
            huge_bytes: record.final_huge_bytes.load(Relaxed),
        };
        Some(Self {
            index,
            pid: known(pid),
            parent: known(record.parent.load(Relaxed)),
            forked_from: (record.forked_from.load(Relaxed) as usize)
                .checked_sub(1)
                .filter(|&parent| parent < index),
            command: String::from_utf8_lossy(&command).into_owned(),
            heap: HeapState::from_code(record.heap.load(Relaxed)).unwrap_or(HeapState::BelowStart),
            used_mimalloc: record.used_mimalloc.load(Relaxed) != 0,
            ran_thread: record.ran_thread.load(Relaxed) != 0,
            shadowed: record.shadowed.load(Relaxed) != 0,
            exited: record.exited.load(Relaxed) != 0,
            zone_model: ZoneModel::from_code(record.zone_model.load(Relaxed))
                .filter(|&route| route != ZoneModel::Off),
            obstacles: obstacles.copied().collect(),
            boosts: boosts.collect(),
            counters: Counters {
                allocations: tally.allocations(),
                reallocations: tally.reallocations,
                frees: tally.frees,
                bytes_requested: tally.bytes_requested,
                live_bytes: tally.live_bytes(record),
                peak_live_bytes: tally.peak_live_bytes(record),
                free_resident_bytes: record.free_resident_bytes.load(Relaxed),
                returned_bytes: record.returned_bytes.load(Relaxed),
                size_classes: tally.size_classes,
            },
            threads_not_counted: record.threads_without_slot.load(Relaxed).into(),
            residency: Some(residency).filter(|residency| residency.anonymous_bytes > 0),
            peak_resident_bytes: Some(record.final_peak_resident_bytes.load(Relaxed))
                .filter(|&peak| peak > 0),
        })
    }

    /// Whether the program allocates from a `malloc` that never calls the shim's.
    pub fn bypasses_shim(&self) -> bool {
        self.shadowed && !self.used_mimalloc && self.counters.allocations == 0
    }

    /// `mimalloc`, `system`, or `other` for an allocator that comes before the shim.
    pub fn heap_name(&self) -> &'static str {
        match self {
            _ if self.used_mimalloc => "mimalloc",
            _ if self.bypasses_shim() => "other",
            _ => "system",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// In the order in which they began.
    pub processes: Vec<ProcessStats>,
    pub processes_not_counted: u64,
}

impl Snapshot {
    pub fn of(view: View) -> Self {
        let records = view.claimed_processes();
        let mut tallies = vec![Tally::default(); records.len()];
        for slot in view.claimed_slots() {
            let owner = (slot.owner.load(Relaxed) as usize).checked_sub(1);
            if let Some(tally) = owner.and_then(|owner| tallies.get_mut(owner)) {
                tally.add(slot);
            }
        }
        let processes = records.iter().zip(&tallies).enumerate();
        Self {
            processes: processes
                .filter_map(|(index, (record, tally))| ProcessStats::read(index, record, tally))
                .collect(),
            processes_not_counted: view
                .header
                .processes_claimed
                .load(Relaxed)
                .saturating_sub(view.processes.len() as u64),
        }
    }

    pub fn total(&self) -> Counters {
        self.processes
            .iter()
            .map(|process| &process.counters)
            .fold(Counters::default(), Counters::plus)
    }

    pub fn threads_not_counted(&self) -> u64 {
        self.processes.iter().map(|process| process.threads_not_counted).sum()
    }
}
