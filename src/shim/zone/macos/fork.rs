//! mimalloc's locks across a fork.
//!
//! As `pthread_atfork` handlers, its own would hold them all through libSystem's fork work, which
//! allocates and takes locks whose holders may be allocating. So they run from the zone's lock
//! callbacks, where libmalloc locks Apple's heap. The build script sends us the registration.

use core::ffi::c_int;

use crate::shim::mimalloc::fork::ForkHandler;

unsafe extern "C" {
    fn _mi_fork_child_zone();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_pthread_atfork(
    lock: Option<extern "C" fn()>,
    unlock: Option<extern "C" fn()>,
    child: Option<unsafe extern "C" fn()>,
) -> c_int {
    ForkHandler::Lock.set(lock);
    ForkHandler::Unlock.set(unlock);
    // SAFETY: the library is never unloaded, and this handler unlocks only what is still locked.
    unsafe { libc::pthread_atfork(None, None, child) }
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
    unsafe { _mi_fork_child_zone() };
}
