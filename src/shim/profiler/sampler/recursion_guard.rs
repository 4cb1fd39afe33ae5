//! Keeps a thread from entering the sampler twice. A signal handler that allocates must not wait
//! for a lock that its own thread holds.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::shim::os::thread;

/// A thread has at most one, and it cannot leave the thread.
pub struct RecursionGuard(PhantomData<*const ()>);

/// Runs `work`, unless the calling thread is in the sampler already.
#[inline(always)]
pub fn unless_busy<R>(work: impl FnOnce(&mut RecursionGuard) -> R) -> Option<R> {
    let busy = &thread::state().sampler.busy;
    if busy.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let result = work(&mut RecursionGuard(PhantomData));
    compiler_fence(SeqCst);
    busy.set(false);
    Some(result)
}
