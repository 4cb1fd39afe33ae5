//! A thread's own side of its gate.

use core::sync::atomic::Ordering::Relaxed;

use super::block_cache::BlockCache;
use super::table::{self, Entry};
use crate::shim::memory::accounts::WISHES;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::{futex, thread, unlikely};

/// How long a paused thread waits before it does without its heap.
const MOST_PAUSES: usize = 400;
/// This bounds one call's share of shedding. Each page's list of other threads' frees is walked.
const MOST_SHED_PAGES: usize = 64;
/// mimalloc visits all of a thread's pages in one call, at milliseconds for each gibibyte. Beyond this
/// many, its empty ones are left to the page manager.
const MOST_COLLECTED_PAGES: usize = 1024;
/// A count of held pages may fall by this many unnoticed, since all threads share the total.
const TOLERATED_PAGES: usize = 16;

/// While this exists, no other thread touches the calling thread's heap.
#[repr(transparent)]
pub struct Call(&'static Entry);

impl Call {
    /// For the fast path of `malloc`, which also gets the address of the heap.
    #[inline(always)]
    pub fn try_allocating() -> Option<(Self, usize)> {
        let call = Self(table::own());
        if !call.0.gate.enter().admits_allocation() {
            unlikely();
            return None;
        }
        // The gate has this too, but one load further away.
        Some((call, ThreadHeap::current_address()))
    }

    /// Fails, rather than register the thread or open its gate.
    #[inline(always)]
    pub fn try_enter() -> Option<Self> {
        let call = Self(table::own());
        if !call.0.gate.enter().is_open() {
            unlikely();
            return None;
        }
        Some(call)
    }

    /// Fails if the manager has paused this thread and seems to have been stopped itself.
    #[inline(always)]
    pub fn enter() -> Option<Self> {
        Self::try_enter().or_else(Self::open_gate)
    }

    #[cold]
    #[inline(never)]
    fn open_gate() -> Option<Self> {
        let entry = Some(table::own()).filter(|entry| !entry.is_nobodys()).or_else(register);
        let Some(entry) = entry else { return Some(Self(table::own())) };
        let call = Self(entry);
        entry.gate.enter();
        let mut pauses = if entry.has_given_up.load(Relaxed) { 0..0 } else { 0..MOST_PAUSES };
        while !entry.gate.reopen() {
            entry.has_given_up.store(pauses.is_empty(), Relaxed);
            pauses.next()?;
            futex::pause();
        }
        entry.has_given_up.store(false, Relaxed);
        entry.gate.set_heap(ThreadHeap::current_address());
        // Blocks of sizes that it no longer asks for would stay for good.
        // SAFETY: this is inside a call.
        unsafe { entry.cache.close() };
        Some(call)
    }

    #[inline(always)]
    pub fn cache(&self) -> &BlockCache {
        &self.0.cache
    }

    /// Ends a call that may have changed which pages the thread owns. A thread that only frees has
    /// no use for a cache.
    #[inline(always)]
    pub fn finish(self, may_cache: bool, has_allocated: bool) {
        if may_cache && has_allocated && !self.0.is_nobodys() {
            self.0.cache.open();
        } else if !may_cache && self.0.cache.is_open() {
            // SAFETY: this is inside a call.
            unsafe { self.0.cache.close() };
        }
        let heap = ThreadHeap::current();
        // SAFETY: this is inside a call.
        let now = unsafe { self.0.count_held_pages(heap) };
        // The page manager leaves alone as much as the program has asked to keep.
        if now > MOST_COLLECTED_PAGES + WISHES.least_kept.get() / SLICE_BYTES
            && WISHES.allow_haste()
        {
            // SAFETY: as above.
            heap.inspect(|heap| unsafe { heap.postpone_collection() });
        }
        let before = self.0.held_pages.load(Relaxed);
        if now > before || now + TOLERATED_PAGES < before || self.0.must_shed.load(Relaxed) {
            self.note_change(heap, before, now);
        }
    }

    #[inline(never)]
    fn note_change(&self, heap: Option<ThreadHeap>, before: usize, mut now: usize) {
        if self.0.is_nobodys() {
            return;
        }
        self.0.gate.set_heap(ThreadHeap::current_address());
        if self.0.must_shed.load(Relaxed) {
            // SAFETY: this is inside a call.
            let count = heap.map_or(0, |heap| unsafe { heap.shed(1, MOST_SHED_PAGES) });
            // SAFETY: as above.
            now = unsafe { self.0.count_held_pages(heap) };
            let has_more = count == MOST_SHED_PAGES;
            self.0.must_shed.store(has_more, Relaxed);
            // A thread whose calls all take the fast path would not come back for the rest.
            self.0.gate.set_watched(has_more);
            thread::state().memory.has_news.set(true);
        }
        self.0.set_held_pages(now);
        if now / 8 > before / 8 || before == 0 {
            thread::state().memory.has_news.set(true);
        }
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.gate.leave();
    }
}

#[cold]
fn register() -> Option<&'static Entry> {
    if thread::state().memory.goes_without_entry.replace(true) {
        return None;
    }
    let entry = table::claim()?;
    // This may allocate, which must not find an entry that has no heap yet.
    thread::watch_exit();
    table::set_own(Some(entry));
    Some(entry)
}

/// Whether the block is the latest of its size in the calling thread's cache.
pub fn has_cached(block: *mut u8, size: usize) -> bool {
    table::own().cache.begins_with(block, size)
}

/// Sends the calling thread's allocations the long way, or lets them take the fast path again.
pub fn set_watched(is_watched: bool) {
    Some(table::own())
        .filter(|entry| !entry.is_nobodys())
        .inspect(|it| it.gate.set_watched(is_watched || it.must_shed.load(Relaxed)));
}

/// Has `end_heap` free the calling thread's heap, and gives up its entry.
pub fn end_thread(end_heap: impl FnOnce()) {
    thread::state().memory.goes_without_entry.set(true);
    let call = loop {
        match Call::enter() {
            Some(call) => break call,
            None => futex::pause(),
        }
    };
    table::set_own(None);
    // SAFETY: this is inside a call.
    unsafe { call.cache().close() };
    end_heap();
    if !call.0.is_nobodys() {
        call.0.vacate();
        // The entry may be another thread's by now.
        core::mem::forget(call);
    }
}

/// For a thread whose local storage is all zeros, and which never allocates.
pub fn begin_bare_thread() {
    table::set_own(None);
}

/// The child's own pages go last in line, so that it does not copy every one that has a gap.
pub fn after_fork_in_child() {
    table::entries().filter(|entry| !entry.is_own()).for_each(Entry::vacate);
    let own = table::own();
    if own.held_pages.load(Relaxed) > 4 * TOLERATED_PAGES {
        own.must_shed.store(true, Relaxed);
    }
}
