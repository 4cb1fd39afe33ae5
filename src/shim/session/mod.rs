//! The shared memory in which this process keeps its counters, and its record there.

#[cfg(target_os = "linux")]
pub mod attached;
mod file;
mod mapping;
pub mod record;

use core::sync::atomic::Ordering::Relaxed;

#[cfg(target_os = "linux")]
pub use mapping::Extension;
pub use mapping::{begin_alone, is_alone, is_private, join, view};

use crate::protocol::attach::Mailbox;

/// A runner writes here from outside, so the compiler may assume nothing of its contents.
#[used]
pub static MAILBOX: Mailbox = Mailbox::new();

#[inline(always)]
pub fn is_counting() -> bool {
    MAILBOX.switches.counting.load(Relaxed)
}

pub fn set_counting(counting: bool) {
    MAILBOX.switches.counting.store(counting, Relaxed);
}
