//! The page manager's lock.
//!
//! A garbage collector or a profiler may stop any thread in a signal handler, and go on allocating.
//! So the holder blocks signals where it can, and nobody waits long for one that cannot.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::shim::loader::glibc;
use crate::shim::os::{futex, sandbox, sys};

const MOST_PAUSES: usize = 1000;

pub struct Lock<T> {
    is_held: AtomicBool,
    /// A thread has given up on the present holder, so the next need not wait.
    is_stalled: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `is_held` guards the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            is_held: AtomicBool::new(false),
            is_stalled: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Signals stay open in a process with one thread, and under the program's own seccomp filter.
    pub fn try_with<R>(
        &self,
        mut should_wait: impl FnMut() -> bool,
        mut work: impl FnMut(&mut T) -> R,
    ) -> Option<R> {
        let mut attempt = || {
            (!self.is_held.swap(true, Acquire)).then_some(())?;
            // SAFETY: this thread has just taken the lock.
            unsafe {
                let result = work(&mut *self.value.get());
                self.unlock();
                Some(result)
            }
        };
        for _ in 0..MOST_PAUSES {
            if !self.is_held.load(Relaxed) {
                let blocked = || sandbox::unless_filtered(|| without_signals(&mut attempt));
                let result = (!glibc::is_single_threaded()).then(blocked).flatten();
                if let Some(result) = result.unwrap_or_else(&mut attempt) {
                    return Some(result);
                }
            }
            (should_wait() && !self.is_stalled.load(Relaxed)).then(futex::pause)?;
        }
        self.is_stalled.store(true, Relaxed);
        None
    }

    pub fn lock(&self) {
        while self.is_held.swap(true, Acquire) {
            futex::pause();
        }
    }

    /// # Safety
    /// This thread holds the lock, and has finished with the value.
    pub unsafe fn unlock(&self) {
        self.is_stalled.store(false, Relaxed);
        self.is_held.store(false, Release);
    }
}

fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    // The kernel would kill the process for one of these while it was blocked.
    const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS, libc::SIGTRAP];
    let others = FAULTS.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
    let earlier = sys::change_signal_mask(libc::SIG_BLOCK, others);
    let result = work();
    sys::change_signal_mask(libc::SIG_SETMASK, earlier);
    result
}
