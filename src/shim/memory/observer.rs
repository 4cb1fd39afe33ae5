//! What a higher layer may want to hear from the page manager, or to do on its thread.

use core::ops::Range;

use once_cell::race::OnceRef;

pub struct Observer {
    /// Small blocks have reached a range, at this address, that had not been used before.
    pub entered_range: fn(usize),
    /// These pages of a new block of glibc's have no advice, and perhaps deserve a stake. Returns
    /// whether it will see to them.
    pub mapped_block: fn(Range<usize>, usize, bool) -> bool,
    /// A block of glibc's is about to be resized, or else freed. Returns the risk that it hands back.
    pub before_mapped_block_changes: fn(usize, bool) -> usize,
    /// The program is about to lock its memory, or to limit it.
    pub before_limit: fn(),
    /// Runs on a new background thread, before that may confine itself.
    pub thread_began: fn(),
    /// Runs on the background thread, and is told whether that is about to end. Returns the
    /// nanoseconds after which it should run again, if it should.
    pub take_turn: fn(bool) -> Option<i64>,
}

static OBSERVER: OnceRef<Observer> = OnceRef::new();

/// Call this only at load.
pub fn set(observer: &'static Observer) {
    let _ = OBSERVER.set(observer);
}

/// Whether the user has asked for more speed than the default gives.
#[inline(always)]
pub fn is_set() -> bool {
    OBSERVER.get().is_some()
}

#[inline(always)]
pub fn tell<T>(event: impl FnOnce(&Observer) -> T) -> Option<T> {
    OBSERVER.get().map(event)
}
