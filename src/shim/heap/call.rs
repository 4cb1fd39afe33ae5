//! What surrounds each of mimalloc's slow paths.

use super::gate::Gate;
use super::{draining, start};
use crate::shim::memory::threads::{self, Call};
use crate::shim::memory::{deferred, manager};
use crate::shim::mimalloc;

/// Runs `work` with the calling thread's heap, and then any step of the page manager that is due.
/// `work` also returns whether the thread's count of freed bytes is due to be flushed.
/// It is not run if the heap cannot be had; see [`Call::enter`].
#[inline(always)]
pub fn with_thread_heap<T>(work: impl FnOnce() -> (T, bool)) -> Option<T> {
    let call = Call::enter()?;
    let (result, must_flush) = work();
    call.finish();
    if must_flush | manager::is_due() {
        catch_up();
    }
    Some(result)
}

#[cold]
#[inline(never)]
pub extern "C" fn catch_up() {
    threads::flush();
    let is_due = manager::is_due() || deferred::are_waiting();
    let Some(mimalloc) = mimalloc::started().filter(|_| is_due) else { return };
    if start::has_fallen_back() {
        draining::unmap_free_memory(mimalloc);
    }
    // A fork that holds the manager's lock may be waiting for one that this thread holds.
    let take_steps = || manager::catch_up::<Gate>(mimalloc, || !start::is_held_off());
    take_steps();
    if free_deferred() {
        take_steps();
    }
}

/// Returns whether there was anything to free.
fn free_deferred() -> bool {
    let Some(call) = deferred::are_waiting().then(Call::enter).flatten() else { return false };
    // SAFETY: each was live and given up, and this is inside a call.
    deferred::take().for_each(|block| unsafe { mimalloc::free(block) });
    call.finish();
    true
}

/// Does `malloc_trim`'s work, and returns whether any memory went back.
pub fn trim() -> bool {
    let is_trimmed = mimalloc::started().is_some_and(manager::trim);
    catch_up();
    is_trimmed
}

pub fn end_thread() {
    if let Some(mimalloc) = mimalloc::started() {
        threads::end_thread(|| mimalloc.end_thread());
        catch_up();
    }
}
