//! The manager's side of the threads' gates.

use core::sync::atomic::Ordering::Relaxed;

use super::table::{self, Entry};
use crate::shim::loader::glibc;
use crate::shim::memory::ledger::Effort;
use crate::shim::memory::{accounts, commons};
use crate::shim::mimalloc;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::{futex, membarrier};

/// Where a filter may forbid `membarrier`, time is the fence. A store leaves its core within
/// microseconds, and this is at least one whole tick of the coarse clock.
const FENCE_MILLISECONDS: usize = 20;
const PAGES_A_MICROSECOND: usize = 4;
const BLOCKS_A_MICROSECOND: usize = 8;
/// A thread that owns more is asked for its spare pages even while it is busy.
const MANY_PAGES: usize = 64;

/// The right to pause other threads. One exists, behind the manager's lock.
pub struct Supervisor {
    /// Where the search for threads that are not running goes on.
    cursor: usize,
}

fn holds_pages(entry: &&Entry) -> bool {
    entry.held_pages.load(Relaxed) > 0 && !entry.is_own()
}

pub fn others_have_caches() -> bool {
    table::entries().filter(holds_pages).any(|entry| entry.cache.is_open())
}

fn close(entry: &Entry, wants_spare_pages: bool) {
    if wants_spare_pages && entry.held_pages.load(Relaxed) > MANY_PAGES {
        entry.must_shed.store(true, Relaxed);
    }
    if entry.gate.close() {
        entry.closed_at.store(glibc::coarse_milliseconds(), Relaxed);
    }
}

fn has_been_closed_for(entry: &Entry, milliseconds: usize) -> bool {
    let closed_at = entry.closed_at.load(Relaxed);
    entry.gate.is_closed() && glibc::coarse_milliseconds().wrapping_sub(closed_at) >= milliseconds
}

/// # Safety
/// `heap` is that of the entry's thread. No other is using it or the calling thread's.
unsafe fn shed(
    entry: &Entry,
    heap: Option<ThreadHeap>,
    kept_of_each_size: usize,
    effort: &mut Effort,
) {
    let most = effort.0.saturating_mul(PAGES_A_MICROSECOND);
    // SAFETY: passed on to the caller.
    unsafe {
        let cached = entry.cache.close();
        let count = heap.map_or(0, |heap| heap.shed(kept_of_each_size, most));
        effort.spend(count.div_ceil(PAGES_A_MICROSECOND) + cached / BLOCKS_A_MICROSECOND);
        entry.set_held_pages(entry.count_held_pages(heap));
    }
}

impl Supervisor {
    /// # Safety
    /// No other is used, and this one only by a thread that is not inside mimalloc.
    pub const unsafe fn new() -> Self {
        Self { cursor: 0 }
    }

    /// Takes a thread's pages, if it has stayed away.
    ///
    /// # Safety
    /// The thread has passed a fence since its gate was closed.
    unsafe fn take_pages(&mut self, entry: &Entry, effort: &mut Effort) {
        let Some(heap) = entry.gate.try_pause() else { return };
        // SAFETY: its thread is paused, and nobody else can pause this one.
        unsafe {
            let heap = ThreadHeap::at(heap);
            // Otherwise its next frees would win them all back.
            heap.inspect(|heap| heap.set_adoption(!accounts::is_crowded()));
            shed(entry, heap, 0, effort);
        }
        entry.gate.resume();
    }

    /// Gives up the calling thread's own pages, apart from a few of each size.
    pub fn shed_own(&mut self, kept_of_each_size: usize, effort: &mut Effort) {
        let own = table::own();
        if !own.is_nobodys() {
            // SAFETY: nobody else can pause this thread.
            unsafe { shed(own, ThreadHeap::current(), kept_of_each_size, effort) };
        }
    }

    pub fn shed_commons(&mut self) {
        // SAFETY: nobody else can pause this thread.
        unsafe { commons::shed() }
    }

    /// Returns false if another thread is using the records.
    pub fn free_unused_records(&mut self) -> bool {
        // SAFETY: nobody else can pause this thread.
        mimalloc::started().is_none_or(|mimalloc| unsafe { mimalloc.free_unused_records() })
    }

    /// Call this for each number in turn, once in a period. A thread loses its pages if it has made no
    /// call since the last time. Returns whether there is a next number.
    pub fn visit(
        &mut self,
        number: usize,
        period: usize,
        wants_spare_pages: bool,
        effort: &mut Effort,
    ) -> bool {
        match table::at(number).filter(holds_pages) {
            Some(entry) if has_been_closed_for(entry, FENCE_MILLISECONDS.max(period / 2)) => {
                // SAFETY: time is the fence.
                unsafe { self.take_pages(entry, effort) };
            }
            Some(entry) => close(entry, wants_spare_pages),
            None => {}
        }
        number + 1 < table::length()
    }

    /// Takes the pages of a few threads that are not running just now. Others would otherwise take
    /// fresh memory while these lie idle. `may_wait` is for the kernel to allow fences.
    pub fn reclaim(&mut self, may_wait: bool, effort: &mut Effort) {
        let numbers = (self.cursor..table::length()).chain(0..self.cursor);
        let owners =
            numbers.filter_map(|number| Some((number, table::at(number).filter(holds_pages)?)));
        let mut chosen = [None; 16];
        for (slot, (number, entry)) in chosen.iter_mut().zip(owners) {
            (*slot, self.cursor) = (Some(entry), number + 1);
            close(entry, true);
        }
        let fence = if may_wait { membarrier::fence } else { membarrier::try_fence };
        let is_fenced = chosen[0].is_some() && fence();
        let ready = chosen
            .into_iter()
            .flatten()
            .filter(|it| is_fenced || has_been_closed_for(it, FENCE_MILLISECONDS));
        // SAFETY: each has passed one fence or the other.
        ready.for_each(|entry| unsafe { self.take_pages(entry, effort) });
    }

    /// Takes all the pages of every thread that is not inside a call, the caller included.
    pub fn take_all(&mut self) {
        let others = || table::entries().filter(holds_pages);
        others().for_each(|entry| close(entry, true));
        let is_fenced = others().next().is_none() || membarrier::fence();
        let is_ready = |entry: &&Entry| is_fenced || has_been_closed_for(entry, FENCE_MILLISECONDS);
        while others().any(|entry| entry.gate.is_closed() && !is_ready(&entry)) {
            futex::pause();
        }
        for entry in others().filter(is_ready) {
            // SAFETY: it has passed one fence or the other.
            unsafe { self.take_pages(entry, &mut Effort(usize::MAX)) };
        }
        self.shed_commons();
        self.shed_own(0, &mut Effort(usize::MAX));
    }
}
