//! Keeping one process's figures in the shared tables.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::poisson;
use super::table::Value;
use crate::protocol::profile::classes::lifetime_class;
use crate::protocol::profile::{Bin, Process, Weight};
use crate::shim::profiler::runtimes;
use crate::shim::profiler::tables::shared::Shared;

/// What the exact counters say of the heap, in usable bytes.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub live: u64,
    pub peak: u64,
}

/// A sampled profile takes the heap's size, and so the moment of its peak, from the counters. The
/// samples' own highest sum would be the moment at which they were luckiest, and overstate it.
pub struct SiteStatistics {
    shared: &'static Shared,
    process: &'static Process,
    owner: u32,
    interval: u64,
    started_ns: u64,
    /// Requested bytes; kept only when every block is recorded.
    live_bytes: u64,
}

impl SiteStatistics {
    pub fn open(
        shared: &'static Shared,
        index: usize,
        interval: u64,
        now: u64,
        level: Level,
    ) -> Option<Self> {
        let process = shared.processes.first(index + 1)?.last()?;
        if interval != 0 {
            process.inherited_bytes.store(level.live, Relaxed);
        }
        process.started_ns.store(now.max(1), Release);
        let owner = index as u32 + 1;
        Some(Self { shared, process, owner, interval, started_ns: now, live_bytes: 0 })
    }

    pub fn mark_stopped(&self) {
        self.process.stopped.store(1, Relaxed);
    }

    pub fn note_runtimes(&self) {
        self.process.script_gaps.store(runtimes::gaps(), Relaxed);
        self.process.has_script.fetch_or(runtimes::is_any_loaded().into(), Relaxed);
    }

    pub fn open_bin(&self, bin: &Bin, first_frame: u32, depth: u32, size: u64) {
        bin.first_frame.store(first_frame, Relaxed);
        bin.depth.store(depth, Relaxed);
        bin.smallest.store(size, Relaxed);
        bin.owner.store(self.owner, Release);
    }

    /// `level` already includes the block.
    #[inline(always)]
    pub fn allocated(&mut self, block: Value, followed: bool, level: impl Fn() -> Level) {
        let weight = poisson::weight(block.size, self.interval);
        let heap_bytes = if self.interval == 0 {
            self.live_bytes += if followed { block.size } else { 0 };
            self.live_bytes
        } else {
            self.catch_up(level(), block.size)
        };
        match self.bin_to_change(block) {
            Some(bin) => {
                bin.smallest.store(bin.smallest.load(Relaxed).min(block.size), Relaxed);
                bin.largest.store(bin.largest.load(Relaxed).max(block.size), Relaxed);
                bin.allocated.add(weight);
                if followed { &bin.live } else { &self.process.untracked }.add(weight);
            }
            None => self.process.unattributed.add(weight),
        }
        self.reach(heap_bytes);
        self.plot(block.time, heap_bytes);
    }

    /// `level` still includes the block.
    #[inline(always)]
    pub fn freed(&mut self, block: Value, now: u64, level: impl Fn() -> Level) {
        let before = if self.interval == 0 {
            let remaining = self.live_bytes.saturating_sub(block.size);
            core::mem::replace(&mut self.live_bytes, remaining)
        } else {
            let before = self.catch_up(level(), block.size);
            self.reach(before);
            self.plot(now, before);
            before
        };
        if let Some(bin) = self.bin_to_change(block) {
            let weight @ Weight { count, .. } = poisson::weight(block.size, self.interval);
            bin.live.subtract(weight);
            if let Some(freed) = bin.lifetimes.get(lifetime_class(now.saturating_sub(block.time))) {
                freed.store(freed.load(Relaxed).saturating_add(count), Relaxed);
            }
        }
        self.plot(now, before.saturating_sub(block.size));
    }

    /// Notes a peak that came and went since the last sample, when the bins were as they are now.
    /// Returns the heap's size without what it inherited, which the block in hand is no part of.
    fn catch_up(&self, level: Level, block_bytes: u64) -> u64 {
        let Process { counted_peak_bytes, inherited_bytes, .. } = self.process;
        let inherited = inherited_bytes.load(Relaxed);
        if level.peak > counted_peak_bytes.load(Relaxed) {
            counted_peak_bytes.store(level.peak, Relaxed);
            if level.peak > level.live {
                self.reach(level.peak.saturating_sub(inherited));
            }
        }
        let inherited = inherited.min(level.live.saturating_sub(block_bytes));
        inherited_bytes.store(inherited, Relaxed);
        level.live - inherited
    }

    #[inline(always)]
    fn reach(&self, heap_bytes: u64) {
        let Process { peak_bytes, peak_number, .. } = self.process;
        if heap_bytes > peak_bytes.load(Relaxed) {
            peak_bytes.store(heap_bytes, Relaxed);
            peak_number.store(peak_number.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    #[inline(always)]
    fn plot(&self, now: u64, heap_bytes: u64) {
        self.process.timeline.record(now.saturating_sub(self.started_ns), heap_bytes);
    }

    #[inline(always)]
    fn bin_to_change(&self, block: Value) -> Option<&Bin> {
        let bin = self.shared.bins.mapped().get(block.index as usize)?;
        let peak_number = self.process.peak_number.load(Relaxed);
        if bin.peak_number.load(Relaxed) != peak_number {
            bin.at_peak.set(bin.live.get());
            bin.peak_number.store(peak_number, Relaxed);
        }
        Some(bin)
    }
}
