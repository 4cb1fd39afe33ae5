//! A mutex that needs nothing of libc.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::kernel;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Has its cache lines to itself, since every `free` reads its neighbours.
#[repr(C, align(128))]
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            self.wait();
        }
        // SAFETY: this thread holds the lock.
        let result = work(unsafe { &mut *self.value.get() });
        if self.state.swap(FREE, Release) == CONTENDED {
            kernel::wake_one(&self.state);
        }
        result
    }

    /// For a forked child, in which the holder no longer exists.
    ///
    /// # Safety
    /// No thread of this process holds the lock, or else none will take it again.
    pub unsafe fn force_open(&self) {
        self.state.store(FREE, Relaxed);
    }

    #[cold]
    fn wait(&self) {
        for _ in 0..100 {
            let looks_free = self.state.load(Relaxed) == FREE;
            if looks_free && self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok() {
                return;
            }
            core::hint::spin_loop();
        }
        while self.state.swap(CONTENDED, Acquire) != FREE {
            kernel::sleep_while(&self.state, CONTENDED);
        }
    }
}
