//! Recording a sampled block, from its allocation to its free.
//!
//! One lock guards a process's tables. Its holder calls nothing but the kernel, so it cannot
//! deadlock, and nothing takes it around a fork: the child throws away all that it guards.

mod script_stack;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::lock::Lock;
use super::poisson::Random;
use super::recursion_guard::RecursionGuard;
use super::site_statistics::{Level, SiteStatistics};
use super::table::{Table, Value};
use crate::protocol::profile::classes::size_class;
use crate::protocol::profile::clock::Clock;
use crate::protocol::profile::{Bin, Frame, MAX_DEPTH, MAX_SAMPLE_BYTES, Process};
use crate::shim::os::sys;
use crate::shim::os::thread_state::StackBounds;
use crate::shim::profiler::runtimes;
use crate::shim::profiler::tables::memory;
use crate::shim::profiler::tables::shared::Shared;
use crate::shim::profiler::unwind::{
    self, Cache, CfiResolver, Image, Known, RecentStacks, Registers, Summary, Walker,
};

/// In place of a bin's index: the block's stack found no room.
const NO_BIN: u32 = u32::MAX - 1;
/// In place of a bin's index: the block is the loader's record of a library.
const WATCHED: u32 = u32::MAX;

pub struct Recorder {
    /// Sampled and watched blocks, by address.
    pub blocks: Table,
    /// Zero to record everything.
    pub interval: u64,
    /// Bins and first frames, by the hash of a stack with and without a size class; and
    /// scripts' functions.
    places: Table,
    block_limit: u64,
    clock: Clock,
    shared: &'static Shared,
    walker: Walker,
    /// Only where most allocations are recorded.
    recent: Option<RecentStacks>,
    script_frames: Cache,
    /// Zero in a child that has not begun a record of its own.
    has_record: &'static AtomicU32,
    guarded: Lock<Guarded>,
}

struct Guarded {
    sites: SiteStatistics,
    random: Random,
    resolver: CfiResolver,
}

/// Stacks are told apart by 64 bits of hash, so that a known one is never written down. Among a
/// million stacks, the chance that any two are confused is 3 in 100 million.
#[derive(Clone, Copy)]
struct Trace {
    start: Registers,
    hash: u64,
    depth: u32,
}

impl Recorder {
    pub fn new(shared: &'static Shared, index: usize) -> Option<Self> {
        let header = shared.header;
        let interval = header.sample_bytes.load(Relaxed).min(MAX_SAMPLE_BYTES);
        let (first_tick, tick_length) = (&header.first_tick, &header.tick_length);
        let clock =
            Clock { first_tick: first_tick.load(Relaxed), tick_length: tick_length.load(Relaxed) };
        let (blocks, places) = tables(interval)?;
        let cache_bits = if interval < 16 << 10 { 16 } else { 12 };
        let (walker, script_frames) = (Walker::new(cache_bits)?, Cache::new(12)?);
        runtimes::forget();
        let guarded = Lock::new(Guarded {
            resolver: CfiResolver::new(shared)?,
            random: Random::new(header.seed.load(Relaxed), index as u64),
            sites: SiteStatistics::open(shared, index, interval, clock.now(), Level::default())?,
        });
        let block_limit = header.block_limit.load(Relaxed);
        let has_record = memory::wiped_on_fork()?;
        has_record.store(1, Relaxed);
        Some(Self {
            blocks,
            interval,
            places,
            block_limit,
            clock,
            shared,
            walker,
            recent: (interval < 1 << 10).then(RecentStacks::new).flatten(),
            script_frames,
            has_record,
            guarded,
        })
    }

    /// Begins a forked child's own record. It follows none of the blocks that it inherits, since
    /// they count under its parent.
    ///
    /// # Safety
    /// This is the only thread.
    pub unsafe fn restart(
        &self,
        guard: &mut RecursionGuard,
        index: usize,
        level: Level,
    ) -> Option<()> {
        let sites =
            SiteStatistics::open(self.shared, index, self.interval, self.clock.now(), level)?;
        // SAFETY: the caller vouches that no thread is using them.
        unsafe {
            self.guarded.force_open();
            self.blocks.clear();
            self.places.clear();
        }
        self.guarded.with(guard, |guarded| {
            self.forget_modules(guarded);
            guarded.random = Random::new(self.shared.header.seed.load(Relaxed), index as u64);
            guarded.sites = sites;
        });
        self.has_record.store(1, Relaxed);
        Some(())
    }

    /// Lets a call that a fork interrupted run to its end.
    ///
    /// # Safety
    /// This is the only thread, and no further call will begin.
    pub unsafe fn abandon(&self) {
        // SAFETY: the caller vouches that only the interrupted call remains.
        unsafe { self.guarded.force_open() };
    }

    /// False in a child that ran no fork handlers, which must leave its parent's record alone.
    #[inline(always)]
    pub fn has_record(&self) -> bool {
        self.has_record.load(Relaxed) != 0
    }

    pub fn map_ahead(&self, guard: &mut RecursionGuard, index: usize) {
        self.guarded.with(guard, |_| self.shared.map_ahead(index));
    }

    pub fn mark_stopped(&self, guard: &mut RecursionGuard) {
        self.guarded.with(guard, |guarded| guarded.sites.mark_stopped());
    }

    pub fn next_gap(&self, guard: &mut RecursionGuard) -> u64 {
        self.guarded.with(guard, |guarded| guarded.random.gap(self.interval))
    }

    /// Learns which modules the calling thread is in.
    #[inline(never)]
    pub fn look_at_stack(&self, guard: &mut RecursionGuard, bounds: &StackBounds) {
        self.trace(guard, unwind::capture(), bounds);
    }

    /// # Safety
    /// The module at `pc` is never unloaded.
    pub unsafe fn look_at_code(&self, guard: &mut RecursionGuard, pc: usize) {
        self.resolve(guard, pc);
    }

    /// Returns whether the block will be followed until its free.
    #[inline(always)]
    pub fn allocated(
        &self,
        guard: &mut RecursionGuard,
        address: u64,
        size: u64,
        bounds: &StackBounds,
        level: impl Fn() -> Level,
    ) -> bool {
        let trace = self.trace(guard, unwind::capture(), bounds);
        let (key, time) = (mix(trace.hash, !size_class(size)), self.clock.now());
        let mut bin = None;
        loop {
            let mut guarded = self.guarded.hold(guard);
            if let Some(index) = bin.or_else(|| Some(self.places.get(key)?.index)) {
                return self.enter(&mut guarded, address, Value { index, size, time }, &level);
            }
            drop(guarded);
            bin = Some(self.new_bin(guard, key, trace, size, bounds).unwrap_or(NO_BIN));
        }
    }

    /// An address in the code that called the shim.
    #[inline(never)]
    pub fn caller(&self, guard: &mut RecursionGuard, bounds: &StackBounds) -> usize {
        let (mut caller, resolve) = (0, |guard: &mut RecursionGuard, pc| self.resolve(guard, pc));
        self.walker.walk(unwind::capture(), bounds, guard, resolve, |_, step| {
            caller = step.pc;
            false
        });
        caller
    }

    /// This stack's bin for something other than blocks, with that mark in its owner.
    #[inline(always)]
    pub fn marked_bin(
        &self,
        guard: &mut RecursionGuard,
        mark: u32,
        bounds: &StackBounds,
    ) -> Option<u32> {
        let trace = self.trace(guard, unwind::capture(), bounds);
        let key = mix(trace.hash, mark.into());
        if let Some(known) = self.guarded.with(guard, |_| self.places.get(key)) {
            return Some(known.index);
        }
        let index = self.new_bin(guard, key, trace, 0, bounds)?;
        self.shared.bins.mapped().get(index as usize)?.owner.fetch_or(mark, Relaxed);
        Some(index)
    }

    pub fn with_bin(
        &self,
        guard: &mut RecursionGuard,
        index: Option<u32>,
        change: impl FnOnce(&Bin),
    ) {
        self.guarded.with(guard, |_| self.shared.bins.mapped().get(index? as usize).map(change));
    }

    pub fn is_unlocked(&self) -> bool {
        self.guarded.is_free()
    }

    /// Runs `work` under the lock, unless another thread has it.
    pub fn try_with_bins<R>(
        &self,
        guard: &mut RecursionGuard,
        work: impl FnOnce(&[Bin]) -> R,
    ) -> Option<R> {
        let _held = self.guarded.try_hold(guard)?;
        Some(work(self.shared.bins.mapped()))
    }

    pub fn process(&self, index: usize) -> Option<&'static Process> {
        self.shared.processes.mapped().get(index)
    }

    #[inline(always)]
    pub fn freeing(&self, guard: &mut RecursionGuard, address: u64, level: impl Fn() -> Level) {
        let now = self.clock.now();
        let mut guarded = self.guarded.hold(guard);
        if let Some(block) = self.take(&mut guarded, address) {
            guarded.sites.freed(block, now, level);
        }
    }

    /// Takes a block out of the table while `realloc` may release its address to another thread.
    pub fn detach(&self, guard: &mut RecursionGuard, address: u64) -> Option<Value> {
        self.guarded.with(guard, |guarded| self.take(guarded, address))
    }

    pub fn reattach(&self, guard: &mut RecursionGuard, address: u64, block: Value) {
        self.guarded.with(guard, |_| self.blocks.insert(address, block));
    }

    pub fn retire(&self, guard: &mut RecursionGuard, block: Value, level: impl Fn() -> Level) {
        let now = self.clock.now();
        self.guarded.with(guard, |guarded| guarded.sites.freed(block, now, level));
    }

    #[inline(always)]
    fn enter(
        &self,
        guarded: &mut Guarded,
        address: u64,
        block: Value,
        level: impl Fn() -> Level,
    ) -> bool {
        // Its last owner may have freed this address without passing through us.
        if let Some(stale) = self.take(guarded, address) {
            guarded.sites.freed(stale, block.time, &level);
        }
        let followed =
            self.blocks.length() < self.block_limit && self.blocks.insert(address, block);
        guarded.sites.allocated(block, followed, level);
        followed
    }

    #[inline(always)]
    fn take(&self, guarded: &mut Guarded, address: u64) -> Option<Value> {
        loop {
            let block = self.blocks.remove(address)?;
            if block.index != WATCHED {
                return Some(block);
            }
            self.forget_modules(guarded);
        }
    }

    fn forget_modules(&self, guarded: &mut Guarded) {
        guarded.resolver.forget(&self.walker);
        runtimes::forget();
    }

    #[inline(always)]
    fn trace(&self, guard: &mut RecursionGuard, start: Registers, bounds: &StackBounds) -> Trace {
        let (hash, depth) = match &self.recent {
            Some(recent) if !runtimes::is_any_loaded() => {
                self.walker
                    .recall_or(recent, start, bounds, || self.summarize(guard, start, bounds))
            }
            _ => self.summarize(guard, start, bounds),
        };
        Trace { start, hash, depth }
    }

    #[inline(never)]
    fn summarize(
        &self,
        guard: &mut RecursionGuard,
        start: Registers,
        bounds: &StackBounds,
    ) -> Summary {
        let add = |(hash, depth): &mut Summary, frame: Frame| {
            (*hash, *depth) = (mix(*hash, frame.0), *depth + 1)
        };
        let mut native = (0, 0);
        if !runtimes::is_any_loaded() {
            self.walk(guard, start, bounds, |frame| add(&mut native, frame));
        }
        // That walk may have been the one to find it.
        if !runtimes::is_any_loaded() {
            return native;
        }
        let mut merged = (0, 0);
        self.walk_with_script(guard, start, bounds, &mut |frame| add(&mut merged, frame));
        merged
    }

    #[inline(always)]
    fn walk(
        &self,
        guard: &mut RecursionGuard,
        start: Registers,
        bounds: &StackBounds,
        mut visit: impl FnMut(Frame),
    ) {
        let mut room = MAX_DEPTH;
        let resolve = |guard: &mut RecursionGuard, pc| self.resolve(guard, pc);
        self.walker.walk(start, bounds, guard, resolve, |_, step| {
            visit(step.frame);
            room -= 1;
            room > 0
        });
    }

    #[cold]
    fn resolve(&self, guard: &mut RecursionGuard, pc: usize) -> Known {
        let watch = |address: usize| {
            self.blocks.get(address as u64).is_some_and(|block| block.index == WATCHED)
                || self.blocks.insert(address as u64, Value { index: WATCHED, ..Value::default() })
        };
        // SAFETY: `take` sees every watched block before it is released, and forgets all modules.
        // `pc` comes from a walk of this thread's stack.
        self.guarded.with(guard, |guarded| unsafe {
            let examine = |image: &Image| runtimes::look_in(image);
            let known = guarded.resolver.resolve(&self.walker, pc, watch, examine);
            guarded.sites.note_runtimes();
            known
        })
    }

    /// Two threads may each make one for the same key. The runner adds them up.
    #[cold]
    fn new_bin(
        &self,
        guard: &mut RecursionGuard,
        key: u64,
        trace: Trace,
        size: u64,
        bounds: &StackBounds,
    ) -> Option<u32> {
        let Shared { bins, header, .. } = self.shared;
        let (claimed, known) = self
            .guarded
            .with(guard, |_| (bins.claim(&header.bins_claimed, 1), self.places.get(trace.hash)));
        let (index, [bin]) = claimed? else { return None };
        let first_frame =
            known.map(|stack| stack.index).or_else(|| self.write(guard, trace, bounds))?;
        self.guarded.with(guard, |guarded| {
            guarded.sites.open_bin(bin, first_frame, trace.depth, size);
            guarded.sites.note_runtimes();
            if known.is_none() {
                self.places.insert(trace.hash, Value { index: first_frame, ..Value::default() });
            }
            self.places.insert(key, Value { index, ..Value::default() });
        });
        Some(index)
    }

    /// Walks the stack a second time, straight into the shared table.
    fn write(&self, guard: &mut RecursionGuard, trace: Trace, bounds: &StackBounds) -> Option<u32> {
        let Shared { frames, header, .. } = self.shared;
        let (first, frames) =
            self.guarded.with(guard, |_| frames.claim(&header.frames_claimed, trace.depth))?;
        let mut frames = frames.iter();
        let mut store =
            |frame: Frame| frames.next().into_iter().for_each(|to| to.store(frame.0, Relaxed));
        self.walk_with_script(guard, trace.start, bounds, &mut store);
        Some(first)
    }
}

/// The tables of blocks and of places.
fn tables(interval: u64) -> Option<(Table, Table)> {
    let power = interval.max(1).ilog2();
    // Under a limit on address space, the program's own needs come first.
    let affordable_bits = (sys::limit(libc::RLIMIT_AS) >> 8).max(1 << 14).ilog2();
    let bucket_bits = 32u32.saturating_sub(power).clamp(18, 24).min(affordable_bits);
    // A bucket spans so few bytes that less than one in a hundred holds a sample.
    let blocks = Table::new(power.max(13) - 7, bucket_bits, bucket_bits - 7)?;
    Some((blocks, Table::new(0, bucket_bits - 5, 12)?))
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
