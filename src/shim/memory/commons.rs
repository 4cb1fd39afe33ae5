//! The commons: pages that belong to no thread, and serve any under a lock.
//!
//! Hundreds of threads that each took a page for every size would leave most of those pages empty.
//! So in a crowd, only a busy thread gets pages of its own.

use core::cell::Cell;
use core::num::NonZeroUsize;
use core::ptr::null_mut;

use super::holes;
use super::lock::{Lock, Wait};
use crate::shim::loader::glibc;
use crate::shim::mimalloc::page::{Page, take_queued_block};
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::mimalloc::{self, Started};
use crate::shim::os::thread;

/// A thread that soon takes this many of one size is worth a page of its own.
const BUSY_BLOCKS: u16 = 1024;
const BUSY_MILLISECONDS: u16 = 4;

#[repr(align(128))]
struct Common(Lock<Option<ThreadHeap>>);

/// A thread that finds its own busy moves to the first that is not, so only as many are used as run at once.
static COMMONS: [Common; 8] = [const { Common(Lock::new(None)) }; _];

fn own() -> &'static Lock<Option<ThreadHeap>> {
    &COMMONS[usize::from(thread::state().memory.common.get()) % COMMONS.len()].0
}

#[inline(always)]
fn demand(size: usize) -> &'static Cell<u16> {
    let counts = &thread::state().memory.shared_blocks;
    &counts[mimalloc::size_class(size) % counts.len()]
}

/// The fast path of [`note_demand`] and [`allocate`].
///
/// # Safety
/// The size is at most 4 KiB.
#[inline(always)]
pub unsafe fn take(size: usize) -> Option<(*mut u8, Page)> {
    let count = Some(demand(size)).filter(|count| count.get() + 1 < BUSY_BLOCKS)?;
    // SAFETY: the lock keeps others out of it.
    let take = |heap: &mut Option<ThreadHeap>| unsafe { take_queued_block((*heap)?.0.get(), size) };
    own().with(Wait::Never, take)?.inspect(|_| {
        count.set(count.get() + 1);
        // The block is probably that one, whose next free would pass for a repeat.
        thread::state().latest_freed.set(0);
    })
}

/// Counts a block that the calling thread has no page for, and returns whether it deserves one.
#[inline(always)]
pub fn note_demand(size: usize) -> bool {
    let (local, count) = (&thread::state().memory, demand(size));
    count.set((count.get() + 1) % BUSY_BLOCKS);
    count.get() == 0 && {
        let now = glibc::coarse_milliseconds() as u16;
        let is_busy = now.wrapping_sub(local.shared_at.get()) <= BUSY_MILLISECONDS;
        if !is_busy {
            local.shared_at.set(now);
            local.shared_blocks.iter().for_each(|count| count.set(0));
        }
        is_busy
    }
}

/// Null if there is no memory, or the lock cannot be had.
///
/// # Safety
/// This is inside a [call](super::threads::Call), and the size is at most 4 KiB.
#[inline(never)]
pub unsafe fn allocate(mimalloc: Started, size: usize) -> *mut u8 {
    let local = &thread::state().memory;
    let allocate = |commons: &mut Option<ThreadHeap>| {
        // SAFETY: the lock keeps others out of it.
        unsafe {
            *commons = commons.or_else(|| ThreadHeap::create_ownerless(mimalloc));
            local.common_heap.set((*commons)?.0.get());
            let block = Some((*commons)?.allocate(size)).filter(|it| !it.is_null())?;
            let page = Page::of(block);
            if page.has_unlisted_blocks() {
                holes::relist(page, *commons);
            }
            Some(block)
        }
    };
    let mut number = 0;
    loop {
        let wait = if number > COMMONS.len() { Wait::Briefly } else { Wait::Never };
        match own().with(wait, allocate) {
            Some(block) => return block.unwrap_or_default(),
            None if wait == Wait::Briefly => return null_mut(),
            None => {}
        }
        local.common.set(number as u8);
        number += 1;
    }
}

/// Whether the page seems to be in the calling thread's part.
#[inline(always)]
pub fn serves_from(page: Page) -> bool {
    let latest = NonZeroUsize::new(thread::state().memory.common_heap.get());
    latest.is_some_and(|heap| ThreadHeap(heap).has_plain_page(page))
}

/// Frees a block at once if it lies in the calling thread's part, so that it is reused while it is
/// still in the processor's cache. Returns whether it has.
///
/// # Safety
/// `block` is live, in `page`, and not used again if this returns true.
#[inline(always)]
pub unsafe fn free(block: *mut u8, page: Page) -> bool {
    // SAFETY: the lock keeps others out of it.
    let free =
        |heap: &mut Option<ThreadHeap>| heap.is_some_and(|it| unsafe { it.free(block, page) });
    own().with(Wait::Never, free) == Some(true)
}

/// Gives up its pages, so that they can be returned or get holes.
///
/// # Safety
/// No other thread is using the calling thread's heap.
pub unsafe fn shed() {
    for common in &COMMONS {
        // SAFETY: the lock keeps others out of it.
        common.0.with(Wait::Never, |it| it.map(|heap| unsafe { heap.shed(0, usize::MAX) }));
    }
}

pub fn lock_for_fork() {
    COMMONS.iter().for_each(|common| common.0.lock_for_fork());
}

/// # Safety
/// This thread called [`lock_for_fork`].
pub unsafe fn unlock_after_fork() {
    // SAFETY: passed on to the caller.
    COMMONS.iter().for_each(|common| unsafe { common.0.unlock() });
}
