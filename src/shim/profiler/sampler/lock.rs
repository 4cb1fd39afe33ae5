//! A mutex that calls nothing in libc.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32};

use super::recursion_guard::RecursionGuard;
use crate::shim::loader::glibc;
use crate::shim::os::futex;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Has its cache lines to itself, since every `free` reads its neighbours.
#[repr(C, align(128))]
pub struct Lock<T> {
    state: AtomicU32,
    /// glibc's flag that there is one thread, which saves a sixth of the cost of a record.
    alone: &'static AtomicU8,
    value: UnsafeCell<T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        let alone = glibc::single_threaded_flag();
        Self { state: AtomicU32::new(FREE), alone, value: UnsafeCell::new(value) }
    }

    /// Borrowing the thread's only guard rules out a nested call, even from a signal handler.
    #[inline(always)]
    pub fn hold<'a>(&'a self, _: &'a mut RecursionGuard) -> Held<'a, T> {
        let shared = self.alone.load(Relaxed) == 0;
        if shared && self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            self.wait();
        }
        Held { lock: self, shared }
    }

    pub fn try_hold<'a>(&'a self, _: &'a mut RecursionGuard) -> Option<Held<'a, T>> {
        let shared = self.alone.load(Relaxed) == 0;
        let is_ours = !shared || self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok();
        is_ours.then(|| Held { lock: self, shared })
    }

    #[inline(always)]
    pub fn with<R>(&self, guard: &mut RecursionGuard, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.hold(guard))
    }

    pub fn is_free(&self) -> bool {
        self.state.load(Relaxed) == FREE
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

pub struct Held<'a, T> {
    lock: &'a Lock<T>,
    shared: bool,
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this thread holds the lock or is the only one, and its guard is borrowed.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.shared && self.lock.state.swap(FREE, Release) == CONTENDED {
            futex::wake_one(&self.lock.state);
        }
    }
}
