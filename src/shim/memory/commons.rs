//! The commons: pages that belong to no thread, and serve any under a lock.
//!
//! Hundreds of threads that each took a page for every size would leave most of those pages empty.
//! So in a crowd, only a busy thread gets pages of its own.

use super::holes;
use super::lock::{Lock, Wait};
use crate::shim::mimalloc::Started;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::thread;

#[repr(align(128))]
struct Common(Lock<Option<ThreadHeap>>);

/// A thread moves on to the next when it finds one busy, so only as many are used as run at once.
static COMMONS: [Common; 8] = [const { Common(Lock::new(None)) }; _];

/// Null if there is no memory, or the lock cannot be had.
///
/// # Safety
/// This is inside a [call](super::threads::Call).
#[inline(never)]
pub unsafe fn allocate(mimalloc: Started, size: usize, is_zeroed: bool) -> *mut u8 {
    let allocate = |commons: &mut Option<ThreadHeap>| {
        // SAFETY: the lock keeps others out of it.
        unsafe {
            *commons = commons.or_else(|| ThreadHeap::create_ownerless(mimalloc));
            let block = Some((*commons)?.allocate(size, is_zeroed)).filter(|it| !it.is_null())?;
            if Page::of(block).has_unlisted_blocks() {
                holes::relist(Page::of(block), *commons);
            }
            Some(block)
        }
    };
    let waits = COMMONS.iter().map(|_| Wait::Never).chain([Wait::Briefly]);
    let own = &thread::state().memory.common;
    let attempt = |wait| {
        let block = COMMONS[usize::from(own.get()) % COMMONS.len()].0.with(wait, allocate);
        own.set(own.get().wrapping_add(block.is_none().into()));
        block
    };
    waits.into_iter().find_map(attempt).flatten().unwrap_or_default()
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
