//! What surrounds each call that misses the fast path.

use super::{draining, start};
use crate::shim::memory::arenas;
use crate::shim::memory::deferred::Deferred;
use crate::shim::memory::manager::{self, CallKind};
use crate::shim::memory::threads::{self, Call};
use crate::shim::mimalloc;
use crate::shim::mimalloc::page::Page;

/// Small blocks whose threads could not have their heaps when they freed them.
pub static DEFERRED: Deferred = Deferred::new();

/// Runs `work` with the calling thread's heap, and then any step of the page manager that is due.
/// It is not run if the heap cannot be had; see [`Call::enter`].
#[inline(always)]
pub fn with_thread_heap<T>(kind: CallKind, work: impl FnOnce() -> T) -> Option<T> {
    let call = Call::enter()?;
    let result = work();
    if !DEFERRED.is_empty() {
        free_deferred(&call);
    }
    call.finish(manager::allows_cache(), kind == CallKind::Allocation);
    catch_up_if_due(kind);
    Some(result)
}

#[cold]
#[inline(never)]
fn free_deferred(_: &Call) {
    // SAFETY: each was live and given up, and this is inside a call.
    DEFERRED.take().for_each(|block| unsafe { Page::of(block).free(block) });
}

#[inline(always)]
pub fn catch_up_if_due(kind: CallKind) {
    if manager::is_due() {
        catch_up(kind);
    }
}

#[inline(never)]
fn catch_up(kind: CallKind) {
    if start::has_fallen_back() && manager::has_news() {
        draining::unmap_free_memory();
    }
    manager::catch_up(kind);
}

/// Does `malloc_trim`'s work, and returns whether any memory went back.
pub fn trim() -> bool {
    start::has_run() && manager::trim()
}

pub fn end_thread() {
    arenas::vacate();
    if let Some(mimalloc) = mimalloc::started() {
        threads::end_thread(|| mimalloc.end_thread());
        manager::note_ended_thread();
        catch_up_if_due(CallKind::Free);
    }
}
