//! Preparing the shared tables for a run.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use crate::protocol::profile::clock::ticks;
use crate::protocol::profile::{MAGIC, View};
use crate::runner::session::Session;

#[derive(Clone, Copy)]
pub struct Plan {
    /// None to record everything.
    pub sample_bytes: Option<u64>,
    pub seed: u64,
    pub table_bytes: u64,
}

/// The moment from which a profile's times count.
#[derive(Clone, Copy)]
pub struct Start {
    tick_length: u64,
    tick: u64,
    unix_ns: u64,
}

impl Start {
    /// Call this just before the program starts.
    pub fn now() -> Self {
        let tick_length = measure_tick();
        let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { tick_length, tick: ticks(), unix_ns }
    }
}

pub fn initialize(session: &Session, plan: &Plan, start: Start) -> Result<()> {
    let header =
        View::new(session.extension()).context("the session has no room for a profile")?.header;
    session.view().header.started_unix_ns.store(start.unix_ns, Relaxed);
    header.sample_bytes.store(plan.sample_bytes.unwrap_or(0), Relaxed);
    header.seed.store(plan.seed, Relaxed);
    header.block_limit.store(plan.table_bytes / 8, Relaxed);
    header.tick_length.store(start.tick_length, Relaxed);
    header.first_tick.store(start.tick, Relaxed);
    header.magic.store(MAGIC, Release);
    Ok(())
}

/// In units of 2^-32 ns, to about one part in 10,000.
pub fn measure_tick() -> u64 {
    let (first_time, first_tick) = read_both_clocks();
    std::thread::sleep(Duration::from_micros(500));
    let (last_time, last_tick) = read_both_clocks();
    let elapsed_ticks = last_tick.saturating_sub(first_tick).max(1);
    (((last_time - first_time).as_nanos() << 32) / u128::from(elapsed_ticks)) as u64
}

/// Keeps the quickest of several tries, which nothing can have interrupted.
fn read_both_clocks() -> (Instant, u64) {
    let read = |_| {
        let (before, time) = (ticks(), Instant::now());
        (ticks().wrapping_sub(before), time, before)
    };
    let (_, time, tick) = (1..8).map(read).fold(read(0), Ord::min);
    (time, tick)
}
