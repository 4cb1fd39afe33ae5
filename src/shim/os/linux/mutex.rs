//! A lock in one word, which is zero when free.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::futex;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

#[repr(transparent)]
pub struct Mutex(AtomicU32);

impl Mutex {
    pub fn try_lock(&self) -> bool {
        self.0.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    pub fn lock(&self) {
        if !self.try_lock() {
            while self.0.swap(AWAITED, Acquire) != FREE {
                futex::sleep_while(&self.0, AWAITED);
            }
        }
    }

    pub fn unlock(&self) {
        if self.0.swap(FREE, Release) == AWAITED {
            futex::wake_one(&self.0);
        }
    }
}
