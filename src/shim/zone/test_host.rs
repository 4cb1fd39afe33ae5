//! A host for unit tests: the real mimalloc, with the C library's heap as the foreign one.

use std::cell::{Cell, RefCell};

use super::{Event, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Counted(Event),
    ForeignFree(*mut u8),
    ForeignResize(*mut u8),
    /// A foreign block that went on with the zone that its caller named.
    PassedToZone(*mut u8),
    BeforeFork,
    InParent,
    InChild,
}

thread_local! {
    pub static COUNTING: Cell<bool> = const { Cell::new(false) };
    static SEEN: RefCell<Vec<Seen>> = const { RefCell::new(Vec::new()) };
}

pub fn note(seen: Seen) {
    SEEN.with_borrow_mut(|all| all.push(seen));
}

/// What has reached the host in this thread since the last call.
pub fn seen() -> Vec<Seen> {
    SEEN.take()
}

/// A block of the C library's, filled with `0x5a`.
pub fn foreign_block(size: usize) -> *mut u8 {
    // SAFETY: the block is that long.
    unsafe { libc::memset(libc::malloc(size), 0x5a, size) }.cast()
}

pub fn holds(block: *mut u8, length: usize, byte: u8) -> bool {
    // SAFETY: the tests pass live blocks of at least that length.
    unsafe { std::slice::from_raw_parts(block, length) }.iter().all(|&found| found == byte)
}

pub struct TestHost;

impl Host for TestHost {
    fn is_counting() -> bool {
        COUNTING.get()
    }

    fn count(event: Event) {
        note(Seen::Counted(event));
    }

    unsafe fn free_foreign(block: *mut u8) {
        note(Seen::ForeignFree(block));
        // SAFETY: passed on to the caller.
        unsafe { libc::free(block.cast()) }
    }

    unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
        note(Seen::ForeignResize(block));
        // SAFETY: passed on to the caller.
        unsafe { libc::realloc(block.cast(), size) }.cast()
    }

    fn before_fork() {
        note(Seen::BeforeFork);
    }

    fn after_fork_in_parent() {
        note(Seen::InParent);
    }

    unsafe fn after_fork_in_child() {
        note(Seen::InChild);
    }
}
