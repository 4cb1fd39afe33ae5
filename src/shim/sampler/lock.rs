//! A mutex that calls nothing in libc.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32};

use crate::shim::backing::Function;
use crate::shim::futex;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Has its cache lines to itself, since every `free` reads its neighbours.
#[repr(C, align(128))]
pub struct Lock<T> {
    state: AtomicU32,
    /// glibc's word that there is one thread, which saves a sixth of the cost of a record.
    alone: &'static AtomicU8,
    value: UnsafeCell<T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        static UNKNOWN: AtomicU8 = AtomicU8::new(0);
        // SAFETY: the look-up only yields an address, and this variable is one byte.
        let alone = unsafe { Function::new(c"__libc_single_threaded") }.glibc().unwrap_or(&UNKNOWN);
        Self { state: AtomicU32::new(FREE), alone, value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let shared = self.alone.load(Relaxed) == 0;
        if shared && self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            self.wait();
        }
        // SAFETY: this thread holds the lock or is the only one, and callers do not nest.
        let result = work(unsafe { &mut *self.value.get() });
        if shared && self.state.swap(FREE, Release) == CONTENDED {
            futex::wake_one(&self.state);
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
            futex::sleep_while(&self.state, CONTENDED);
        }
    }
}
