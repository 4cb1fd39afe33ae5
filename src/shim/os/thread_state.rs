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
    /// It runs an interpreter that turns an overflow of its stack into an exception.
    pub survives_overflow: Cell<bool>,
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
    /// Bytes of small blocks that it has freed past the fast path, since it last said so.
    pub freed: Cell<usize>,
    /// Bytes of all the small blocks that it has freed in pages that it did not own.
    pub freed_unowned: Cell<usize>,
    /// Bytes of spans that it places before it looks for a lender again.
    pub borrowing_pause: Cell<usize>,
    /// Memory that its calls have taken for the first time, since the page manager last made room.
    pub fresh: Cell<usize>,
    /// A bit for each size class of which it has had a page.
    pub begun_classes: Cell<u64>,
    /// A bit for each pool that it has locked for a fork.
    pub locked_pools: Cell<u64>,
    /// The address of the heap in the commons that last served it, or zero.
    pub common_heap: Cell<usize>,
    /// The page manager's measure of how many fresh slices it takes.
    pub share: Cell<u32>,
    /// The size that it is asking mimalloc for.
    pub wanted_size: Cell<u32>,
    /// For each size class, the free bytes that its visits to pages have lacked; see `memory/slack.rs`.
    pub shortfalls: [Cell<i32>; 33],
    /// When it last looked at the clock, and after how many more calls it will again.
    pub polled_at: Cell<u32>,
    pub calls_to_poll: Cell<u8>,
    pub calls_between_polls: Cell<u8>,
    /// How often it has lacked a page of each size class, and the low bits of the clock when it began to count.
    pub shared_blocks: [Cell<u16>; 33],
    pub shared_at: Cell<u16>,
    /// Made while it had no heap.
    pub first_frees: Cell<u8>,
    pub common: Cell<u8>,
    /// One more than the number of the arena that it would have on glibc, or zero.
    pub seat: Cell<u8>,
    pub arena: Cell<u8>,
    /// One more than the number of the arena that it is borrowing from, or zero.
    pub lender: Cell<u8>,
    pub has_vacated: Cell<bool>,
    /// How often, lately, another thread had the arena that long blocks share.
    pub contention: Cell<u16>,
    /// The pool that `fresh` came from.
    pub growing_pool: Cell<u8>,
    /// The page manager's totals have moved.
    pub has_news: Cell<bool>,
    /// It is inside an allocator that has replaced ours.
    pub is_passing_block: Cell<bool>,
    /// It is the background thread.
    pub is_bare: Cell<bool>,
    /// It has ended, or the table of threads is full.
    pub goes_without_entry: Cell<bool>,
}
