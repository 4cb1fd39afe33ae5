//! Keeps a thread from entering the sampler twice. A signal handler that allocates must not wait
//! for a lock that its own thread holds.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::shim::os::thread;
use crate::shim::os::thread_state::Sampler;

/// A thread has at most one, and it cannot leave the thread.
pub struct RecursionGuard(PhantomData<*const ()>);

/// Runs `work`, unless the calling thread is in the sampler already.
#[inline(always)]
pub fn unless_busy<R>(work: impl FnOnce(&mut RecursionGuard) -> R) -> Option<R> {
    let Sampler { busy, survives_overflow, .. } = &thread::state().sampler;
    if survives_overflow.get() && !busy.get() {
        touch_stack();
    }
    if busy.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let result = work(&mut RecursionGuard(PhantomData));
    compiler_fence(SeqCst);
    busy.set(false);
    Some(result)
}

/// Ruby turns an overflow of the stack into an exception, which must not leave from inside the sampler.
#[cold]
#[inline(never)]
fn touch_stack() {
    core::hint::black_box(&mut [0u8; 8 << 10]);
}
