//! How the manager borrows the heap of a thread that has stopped calling.
//!
//! The thread says that it is inside a call, and then looks whether its gate is closed. The manager
//! closes the gate, and then looks whether the thread is inside. With a fence between the two steps
//! on both sides, one sees the other. The thread's fence is free, because the manager pays for both.
//!
//! A thread that finds its gate closed just opens it again, unless the manager has got in first.
//! So only one that stayed away can be paused, and no other is slowed.

use super::atomics::{AtomicUsize, Ordering, light_fence};

const CLOSED: usize = 1;
/// Closed, and the manager is using the heap.
const PAUSED: usize = 2;
/// Allocations go the long way, where the thread does some of the manager's work.
const WATCHED: usize = 4;
const FLAGS: usize = CLOSED | PAUSED | WATCHED;

#[repr(C)]
pub struct Gate {
    /// The address of the thread's heap, plus flags.
    pub(super) word: AtomicUsize,
    /// One or zero. With a byte instead, a loop of calls takes a fifth longer on AMD's Zen 3.
    pub(super) is_inside: AtomicUsize,
}

/// What a thread found as it entered.
#[derive(Clone, Copy)]
pub struct Entrance(usize);

impl Entrance {
    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 & CLOSED == 0
    }

    /// Whether the fast path of `malloc` may go on.
    #[inline(always)]
    pub fn admits_allocation(self) -> bool {
        self.0 & FLAGS == 0
    }
}

/// For the gate's own thread.
impl Gate {
    /// A gate that belongs to no heap.
    pub const SHUT: usize = CLOSED;

    #[inline(always)]
    pub fn enter(&self) -> Entrance {
        self.is_inside.store(1, Ordering::Relaxed);
        light_fence();
        Entrance(self.word.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.is_inside.store(0, Ordering::Release);
    }

    /// Call this inside. It fails while the thread is paused.
    pub fn reopen(&self) -> bool {
        let open = |word| (word & PAUSED == 0).then_some(word & !CLOSED);
        self.word.fetch_update(Ordering::AcqRel, Ordering::Acquire, open).is_ok()
    }

    #[inline(always)]
    pub fn set_heap(&self, heap: usize) {
        let difference = self.word.load(Ordering::Relaxed) & !FLAGS ^ heap;
        if difference != 0 {
            self.word.fetch_xor(difference, Ordering::AcqRel);
        }
    }

    pub fn set_watched(&self, is_watched: bool) {
        if (self.word.load(Ordering::Relaxed) & WATCHED != 0) != is_watched {
            self.word.fetch_xor(WATCHED, Ordering::AcqRel);
        }
    }

    /// Call this inside, once the gate has been found open.
    pub fn shut(&self) {
        self.word.store(Self::SHUT, Ordering::Release);
    }
}

/// For the manager, of which there is one at a time.
impl Gate {
    /// Returns whether it was open.
    pub fn close(&self) -> bool {
        self.word.fetch_or(CLOSED, Ordering::SeqCst) & CLOSED == 0
    }

    pub fn is_closed(&self) -> bool {
        self.word.load(Ordering::Relaxed) & CLOSED != 0
    }

    /// Returns the heap, which is then the caller's until it calls [`Self::resume`]. That holds only
    /// if the thread has passed a fence since the gate was last closed.
    pub fn try_pause(&self) -> Option<usize> {
        (self.is_inside.load(Ordering::Acquire) == 0).then_some(())?;
        let pause = |word| (word & CLOSED != 0).then_some(word | PAUSED);
        Some(self.word.fetch_update(Ordering::AcqRel, Ordering::Acquire, pause).ok()? & !FLAGS)
    }

    pub fn resume(&self) {
        self.word.fetch_and(!PAUSED, Ordering::Release);
    }
}
