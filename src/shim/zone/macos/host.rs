//! The zone's ties to a macOS process.
//!
//! dyld exempts this library from its own tuples, so a plain call here reaches libSystem.

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::fork;
use crate::shim::os::thread;
use crate::shim::profiler::counters;
use crate::shim::session;
use crate::shim::zone::{Event, Host, Shared, Zone};

pub static ZONE: Shared = Shared::new(Zone::of_mimalloc::<Darwin>());

/// Where the threads' state comes from.
static APPLES_ZONE: AtomicPtr<Zone> = AtomicPtr::new(null_mut());

/// Call this at load. Returns whether threads can have counters.
///
/// # Safety
/// `apples_zone` is null or a zone that lasts for ever, and is not ours.
pub unsafe fn prepare_threads(apples_zone: *mut Zone) -> bool {
    static HOOKS: thread::Hooks = thread::Hooks { allocate_zeroed, on_exit: counters::end_thread };
    fn allocate_zeroed(bytes: usize) -> *mut u8 {
        let zone = APPLES_ZONE.load(Relaxed);
        // SAFETY: the hooks are installed only once this is a zone.
        unsafe { ((*zone).calloc)(zone, 1, bytes) }
    }
    APPLES_ZONE.store(apples_zone, Relaxed);
    // SAFETY: the hook is a zone's `calloc`.
    !apples_zone.is_null() && unsafe { thread::prepare(&HOOKS) }
}

pub struct Darwin;

impl Host for Darwin {
    #[inline(always)]
    fn is_counting() -> bool {
        session::is_counting()
    }

    fn count(event: Event) {
        if !thread::has_state() {
            return;
        }
        counters::with_slot(!matches!(event, Event::Freed { .. }), |slot| {
            let must_flush = match event {
                Event::Allocated { size, usable } => counters::allocated(slot, size, usable),
                Event::Reallocated { size, old_usable, usable } => {
                    counters::reallocated(slot, size, old_usable, usable)
                }
                Event::Freed { usable } => counters::freed(slot, usable),
            };
            if must_flush {
                counters::flush(slot);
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

    unsafe fn after_fork_in_child() {
        fork::unlock_in_child();
        if session::is_counting() && !thread::has_state_already() {
            session::set_counting(false);
        }
        // SAFETY: passed on to the caller.
        unsafe { counters::after_fork_in_child() };
    }
}
