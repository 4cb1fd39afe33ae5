//! mimalloc as a macOS malloc zone. The macOS library and the Linux model run this same code.
//!
//! It knows nothing of the system around it, which it reaches through [`Host`].

mod callbacks;
mod facts;
pub mod heap;
pub mod layout;
#[cfg(all(target_os = "macos", preload))]
pub mod macos;
#[cfg(target_os = "linux")]
pub mod model;
pub mod promotion;
pub mod statistics;
#[cfg(test)]
pub mod test_host;
#[cfg(test)]
mod tests;

use core::cell::UnsafeCell;

pub use layout::Zone;

/// The process in which the zone lives.
pub trait Host {
    fn is_counting() -> bool;

    /// Called only while counting.
    fn count(event: Event);

    /// # Safety
    /// `block` is live, is not mimalloc's, and is not used again.
    unsafe fn free_foreign(block: *mut u8);

    /// # Safety
    /// `block` is live, is not mimalloc's, and is not used again unless this returns null.
    unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8;

    /// Called when the system locks its zones, which it does last before a fork.
    fn before_fork() {}

    fn after_fork_in_parent() {}

    /// Called in a new child before anything there allocates.
    ///
    /// # Safety
    /// This is the only thread of a new child.
    unsafe fn after_fork_in_child() {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Allocated { size: usize, usable: usize },
    Reallocated { size: usize, old_usable: usize, usable: usize },
    Freed { usable: usize },
}

/// A zone in writable memory, since the system and some programs change a zone's fields.
pub struct Shared(UnsafeCell<Zone>);

// SAFETY: the contents are reached only through a raw pointer.
unsafe impl Sync for Shared {}

impl Shared {
    pub const fn new(zone: Zone) -> Self {
        Self(UnsafeCell::new(zone))
    }

    pub const fn get(&self) -> *mut Zone {
        self.0.get()
    }
}
