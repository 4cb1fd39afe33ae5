//! The zone's ties to a macOS process.
//!
//! dyld exempts this library from its own tuples, so a plain call here reaches libSystem.

use super::zone::{Event, Host, Shared, Zone};
use super::{counters, fork, gate, thread};

pub static ZONE: Shared = Shared::new(Zone::of_mimalloc::<Darwin>());

pub struct Darwin;

impl Host for Darwin {
    #[inline(always)]
    fn is_counting() -> bool {
        gate::is_counting()
    }

    fn count(event: Event) {
        if !thread::has_state() {
            return;
        }
        counters::with_slot(!matches!(event, Event::Freed { .. }), |slot| {
            let unsettled = match event {
                Event::Allocated { size, usable } => counters::allocated(slot, size, usable),
                Event::Reallocated { size, old_usable, usable } => {
                    counters::reallocated(slot, size, old_usable, usable)
                }
                Event::Freed { usable } => counters::freed(slot, usable),
            };
            if unsettled {
                counters::settle(slot);
            }
        });
    }

    unsafe fn free_foreign(block: *mut u8) {
        // SAFETY: passed on to the caller. Our zone declines the block, so this does not come back.
        unsafe { libc::free(block.cast()) }
    }

    unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { libc::realloc(block.cast(), size) }.cast()
    }

    fn before_fork() {
        fork::lock();
        counters::before_fork();
    }

    fn after_fork_in_parent() {
        fork::unlock();
    }

    fn after_fork_in_child() {
        fork::unlock_in_child();
        if gate::is_counting() && !thread::has_state_already() {
            gate::stop_counting();
        }
        counters::after_fork_in_child();
    }
}
