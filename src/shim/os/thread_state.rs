//! What the counters, the sampler and the page manager keep for each thread. All of it starts as zeros.

use core::cell::Cell;

use crate::protocol::session::Slot;

#[repr(C)]
pub struct Counters {
    pub slot: Cell<Option<&'static Slot>>,
    /// Where the slot stands among those that the process owns.
    pub place: Cell<u16>,
    /// Calls counted in a borrowed slot.
    pub borrowings: Cell<u8>,
    pub stage: Cell<Stage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Stage {
    Running = 0,
    /// Its exit handler has run, so it could not return a slot that it kept.
    Ending,
    /// It found no slot.
    Uncounted,
    /// Its next call is glibc's, on the shim's behalf.
    SkipOne,
}

#[cfg(target_os = "linux")]
#[repr(C)]
pub struct Sampler {
    /// The position of the next sample point in the bytes to come; zero if none has been drawn.
    pub countdown: Cell<u64>,
    pub stack: StackBounds,
    /// Set while the thread is inside the sampler.
    pub busy: Cell<bool>,
    /// The number of the attach that the countdown was drawn for.
    pub attach: Cell<u32>,
}

/// What a thread has learnt of its own stack.
#[cfg(target_os = "linux")]
#[repr(C)]
pub struct StackBounds {
    /// All from here to the top is readable.
    pub lowest_seen: Cell<usize>,
    /// The stack does not reach below this.
    pub floor: Cell<usize>,
}

#[cfg(target_os = "linux")]
#[repr(C)]
pub struct Memory {
    /// The address of its entry in the table of threads, or zero.
    pub entry: Cell<usize>,
    /// Bytes freed less bytes allocated, of those seen, since it last told the page manager.
    pub net_freed: Cell<isize>,
    /// It has ended, or the table is full.
    pub goes_without_entry: Cell<bool>,
    /// The block that it is allocating is for `calloc`.
    pub is_zeroing: Cell<bool>,
}
