//! A few freed blocks of each size, which a thread keeps for its next requests.
//!
//! They come from pages that it does not own. Sending each home takes a lock or an atomic instruction,
//! and its next user then finds it in another processor's cache. That includes the pages which it gave
//! up when they were full: a cache of equal objects would take one back, and give it up, for each block.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicUsize};

use crate::shim::memory::accounts;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::size_class;
use crate::shim::mimalloc::thread_heap::ThreadHeap;

/// That of 4 KiB.
const LAST_CLASS: usize = 32;
const MOST_LIST_BYTES: usize = 8 << 10;
const PAUSED_REQUESTS: u8 = u8::MAX;
/// Then a request goes the long way, so that housekeeping gets a turn. That also refills the thread's
/// page, which keeps requests from the cache for a while.
const HITS_BETWEEN_TURNS: u16 = 4096;

struct List {
    /// Each block begins with the address of the next.
    first: AtomicPtr<u8>,
    room: AtomicU8,
    refused: AtomicU8,
    /// Set by an overflow. Only requests that find no page run it down, so it also remembers one.
    pause: AtomicU8,
    hits: AtomicU16,
    /// The address of the latest block that it was offered.
    latest: AtomicUsize,
    /// What [`Self::gives_way`] last found in another thread's page.
    was_neighbour: AtomicBool,
}

/// For its own thread inside a call, or for another that has paused it.
pub struct BlockCache {
    is_open: AtomicBool,
    lists: [List; LAST_CLASS + 1],
}

/// From 32 blocks of 256 bytes or less, to 2 of 4 KiB.
#[inline(always)]
fn capacity(size: usize) -> u8 {
    ((MOST_LIST_BYTES / 2) >> (size.saturating_sub(1) | 0xff).ilog2()) as u8
}

impl BlockCache {
    pub const fn closed() -> Self {
        // SAFETY: zeros are valid atomics.
        unsafe { core::mem::zeroed() }
    }

    pub fn open(&self) {
        self.is_open.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    #[inline(always)]
    fn list(&self, size: usize) -> Option<&List> {
        self.is_open().then(|| self.lists.get(size_class(size)))?
    }

    /// A list gets its room from a request that finds it empty, so a thread that only frees keeps nothing.
    ///
    /// # Safety
    /// No other thread is using the cache.
    #[inline(always)]
    pub unsafe fn take(&self, size: usize, has_page: bool) -> Option<*mut u8> {
        let list @ List { first, room, refused, pause, hits, .. } = self.list(size)?;
        if first.load(Relaxed).is_null() {
            // A page of its own serves most of a thread's requests, and so does the same as a pause.
            match pause.load(Relaxed).checked_sub(1).filter(|_| !has_page) {
                Some(requests) => pause.store(requests, Relaxed),
                None => room.store(capacity(size), Relaxed),
            }
            return None;
        }
        hits.store(hits.load(Relaxed).wrapping_add(1), Relaxed);
        (!hits.load(Relaxed).is_multiple_of(HITS_BETWEEN_TURNS)).then_some(())?;
        refused.store(refused.load(Relaxed).saturating_sub(1), Relaxed);
        // SAFETY: it is not empty, and the rest is passed on to the caller.
        Some(unsafe { list.pop() })
    }

    /// Returns whether it has kept the block.
    ///
    /// # Safety
    /// No other thread is using the cache or the caller's heap. `block` is live, in `page`, and
    /// not used again if this returns true.
    #[inline(always)]
    pub unsafe fn put(&self, block: *mut u8, page: Page) -> bool {
        let size = page.block_size();
        let Some(list) = self.list(size) else { return false };
        let (first, room) = (list.first.load(Relaxed), list.room.load(Relaxed));
        let latest = list.latest.load(Relaxed);
        list.latest.store(block.addr(), Relaxed);
        if room == 0 && first.is_null() {
            return false;
        }
        let is_same_page = block.addr() / SLICE_BYTES == latest / SLICE_BYTES;
        // SAFETY: passed on to the caller.
        if is_same_page && unsafe { list.gives_way(page, block.addr().abs_diff(latest) == size) } {
            return false;
        }
        // SAFETY: passed on to the caller.
        unsafe {
            if room > 0 {
                block.cast::<*mut u8>().write(first);
                list.first.store(block, Relaxed);
                list.room.store(room - 1, Relaxed);
            } else {
                list.refuse(size);
            }
        }
        room > 0
    }

    pub fn begins_with(&self, block: *mut u8, size: usize) -> bool {
        self.list(size).is_some_and(|list| list.first.load(Relaxed) == block)
    }

    /// Frees all its blocks, and returns their count.
    ///
    /// # Safety
    /// No other thread is using the cache or the caller's heap.
    pub unsafe fn close(&self) -> usize {
        let lists = self.lists.iter().take_while(|_| self.is_open());
        // SAFETY: passed on to the caller.
        let count = lists.map(|list| unsafe { list.send_home() }).sum();
        self.is_open.store(false, Relaxed);
        count
    }

    /// Closes it and loses its blocks, since a fork may have caught its thread at any point.
    pub fn abandon(&self) {
        if self.is_open() {
            self.lists.iter().for_each(|list| _ = list.detach());
            self.is_open.store(false, Relaxed);
        }
    }
}

impl List {
    /// # Safety
    /// It is not empty, and no other thread is using it.
    #[inline(always)]
    unsafe fn pop(&self) -> *mut u8 {
        let block = self.first.load(Relaxed);
        // SAFETY: `put` wrote that word, and nobody else has the block.
        self.first.store(unsafe { block.cast::<*mut u8>().read() }, Relaxed);
        self.room.store(self.room.load(Relaxed) + 1, Relaxed);
        block
    }

    /// Leaves it empty and without room, and returns what was its first block.
    fn detach(&self) -> *mut u8 {
        let first = self.first.load(Relaxed);
        self.first.store(null_mut(), Relaxed);
        self.room.store(0, Relaxed);
        self.refused.store(0, Relaxed);
        first
    }

    /// Once it has refused two listfuls more than it has served, the size is on the wane. Using its blocks
    /// again would keep their pages from emptying, so they go home and it sits out some requests.
    ///
    /// # Safety
    /// As for [`BlockCache::close`].
    #[inline(never)]
    unsafe fn refuse(&self, size: usize) {
        let refused = self.refused.load(Relaxed) + 1;
        self.refused.store(refused, Relaxed);
        if refused >= 2 * capacity(size) {
            self.pause.store(PAUSED_REQUESTS, Relaxed);
            // SAFETY: passed on to the caller.
            unsafe { self.send_home() };
        }
    }

    /// Returns whether a second free in a row in `page` is better left uncached. If so, it may send cached
    /// blocks home too.
    ///
    /// # Safety
    /// As for [`BlockCache::close`].
    #[inline(always)]
    unsafe fn gives_way(&self, page: Page, is_neighbour: bool) -> bool {
        // Where frees come in order, a page that this thread gave up is better taken back.
        if page.was_abandoned_by(ThreadHeap::current_address()) {
            // SAFETY: passed on to the caller.
            unsafe { self.send_first_to(page) };
            return true;
        }
        // A batch keeps a run of neighbours together, whereas a list that overflows shuffles them a little
        // more in each pass, until nothing can be prefetched. In a crowd the commons' locks would cost more.
        let is_run = is_neighbour && self.was_neighbour.load(Relaxed);
        self.was_neighbour.store(is_neighbour, Relaxed);
        let has_overflowed = self.pause.load(Relaxed) > 0;
        let would_shuffle = is_run && has_overflowed && !accounts::is_crowded();
        if would_shuffle {
            // SAFETY: passed on to the caller.
            unsafe { self.send_home() };
        }
        would_shuffle
    }

    /// If the page is about to empty, its first free must not pin it.
    ///
    /// # Safety
    /// As for [`BlockCache::close`].
    #[inline(never)]
    unsafe fn send_first_to(&self, page: Page) {
        let first = self.first.load(Relaxed);
        // SAFETY: as for `send_home`.
        unsafe {
            if !first.is_null() && Page::of(first) == page {
                page.free_unbatched(self.pop());
            }
        }
    }

    /// # Safety
    /// As for [`BlockCache::close`].
    #[inline(never)]
    unsafe fn send_home(&self) -> usize {
        let (mut block, mut count) = (self.detach(), 0);
        while !block.is_null() {
            // SAFETY: each listed block is live, and holds the address of the next.
            unsafe {
                let next = block.cast::<*mut u8>().read();
                match Page::of(block) {
                    // The thread has adopted it since, and would not otherwise see it empty.
                    page if page.is_own() => page.free(block),
                    page => page.free_unbatched(block),
                }
                (block, count) = (next, count + 1);
            }
        }
        count
    }
}
