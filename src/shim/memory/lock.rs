//! The page manager's locks.
//!
//! A garbage collector or a profiler may stop any thread in a signal handler, and go on allocating.
//! So only a fork waits for one without a time limit, and every other caller has another way.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

use super::accounts::WISHES;
use crate::shim::loader::glibc;
use crate::shim::os::futex;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

const SPINS: usize = 100;
const PATIENCE_NANOSECONDS: i64 = 50_000_000;

pub struct Lock<T> {
    state: AtomicU32,
    /// A thread has given up on the present holder, so the next need not wait.
    is_stalled: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `state` guards the value.
unsafe impl<T: Send> Sync for Lock<T> {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Never,
    /// Unless the holder seems to have been stopped.
    Briefly,
}

#[inline(always)]
fn is_only_thread() -> bool {
    !WISHES.may_have_bare_thread.load(Relaxed) && glibc::single_threaded_flag().load(Relaxed) != 0
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            state: AtomicU32::new(FREE),
            is_stalled: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn with<R>(&self, wait: Wait, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        // Atomic changes would take longer than most work, so a lone thread does without, as on glibc.
        // Its signal handlers must still find the lock held.
        let is_alone = is_only_thread() && self.state.load(Relaxed) == FREE;
        if is_alone {
            self.state.store(HELD, Relaxed);
            compiler_fence(SeqCst);
        } else {
            (self.try_lock() || wait == Wait::Briefly && self.wait()).then_some(())?;
        }
        // SAFETY: this thread has just taken the lock.
        let result = work(unsafe { &mut *self.value.get() });
        // A handler that has waited for it leaves marks to clear.
        if is_alone && self.state.load(Relaxed) == HELD {
            self.state.store(FREE, Release);
        } else {
            // SAFETY: it holds the lock, and `work` has ended.
            unsafe { self.unlock() };
        }
        Some(result)
    }

    #[inline(always)]
    pub fn is_held(&self) -> bool {
        self.state.load(Relaxed) != FREE
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[cold]
    #[inline(never)]
    fn wait(&self) -> bool {
        for _ in 0..SPINS {
            if self.state.load(Relaxed) == FREE && self.try_lock() {
                return true;
            }
            core::hint::spin_loop();
        }
        let mut timeouts = 0;
        while self.state.swap(AWAITED, Acquire) != FREE {
            // One timeout may only mean that the thread which was woken has not run yet.
            if timeouts == 2 || self.is_stalled.load(Relaxed) {
                self.is_stalled.store(true, Relaxed);
                return false;
            }
            timeouts += u8::from(!futex::sleep_at_most(&self.state, AWAITED, PATIENCE_NANOSECONDS));
        }
        true
    }

    pub fn lock_for_fork(&self) {
        while self.state.swap(AWAITED, Acquire) != FREE {
            futex::sleep_while(&self.state, AWAITED);
        }
    }

    /// # Safety
    /// This thread holds the lock, and has finished with the value.
    #[inline(always)]
    pub unsafe fn unlock(&self) {
        if self.state.swap(FREE, Release) == AWAITED {
            self.is_stalled.store(false, Relaxed);
            futex::wake_one(&self.state);
        }
    }
}
