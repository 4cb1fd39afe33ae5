//! mimalloc's locks across a fork.
//!
//! As `pthread_atfork` handlers, its own would hold them all through libSystem's fork work, which
//! allocates and takes locks whose holders may be allocating. So they run from the zone's lock
//! callbacks, where libmalloc locks Apple's heap. The build script sends us the registration.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

use super::facts;
use crate::shim::mimalloc::fork::ForkHandler;

unsafe extern "C" {
    fn _mi_fork_child_zone();
    fn _mi_fork_child();
    fn mishim_mi_repair_after_fork();
    static mut _mi_process: u8;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_pthread_atfork(
    lock: Option<extern "C" fn()>,
    unlock: Option<extern "C" fn()>,
    _child: Option<unsafe extern "C" fn()>,
) -> c_int {
    ForkHandler::Lock.set(lock);
    ForkHandler::Unlock.set(unlock);
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) }
}

/// mimalloc's own handler, but without its request to adopt the pages of the lost threads, which
/// the fork may have caught halfway through changing them. No new thread takes those for its own:
/// a lost thread's record stays mapped, so its address is never another's.
unsafe extern "C" fn in_child() {
    const PENDING: usize = facts::adoption_pending(cfg!(target_arch = "aarch64"));
    // SAFETY: that handler unlocks only what is still locked, and the offset is of an atomic word.
    unsafe {
        _mi_fork_child();
        AtomicUsize::from_ptr((&raw mut _mi_process).wrapping_add(PENDING).cast())
            .store(0, Release);
    }
}

pub fn lock() {
    // SAFETY: libmalloc calls us in the handlers' order, and mimalloc started at load.
    unsafe { ForkHandler::Lock.run() }
}

pub fn unlock() {
    // SAFETY: as above.
    unsafe { ForkHandler::Unlock.run() }
}

/// Readies the heap for libSystem, which allocates before any `pthread_atfork` handler has run.
pub fn unlock_in_child() {
    unlock();
    // SAFETY: the zone is registered once, so this runs once in each child, as mimalloc needs.
    unsafe {
        mishim_mi_repair_after_fork();
        _mi_fork_child_zone();
    }
}
