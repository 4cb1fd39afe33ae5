//! The shared memory in which this process keeps its counters, and its record there.

mod file;
mod mapping;
pub mod record;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

#[cfg(target_os = "linux")]
pub use mapping::Extension;
pub use mapping::{begin_alone, is_alone, join, view};

static COUNTING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_counting() -> bool {
    COUNTING.load(Relaxed)
}

pub fn set_counting(counting: bool) {
    COUNTING.store(counting, Relaxed);
}
