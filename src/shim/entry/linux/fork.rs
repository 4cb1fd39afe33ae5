//! Fork handlers.
//!
//! glibc locks its heap after every handler has run and after taking the lock on the list of
//! streams, because the holder of either may be about to allocate. Ours are registered first, so
//! that they run last before a fork and first after it, and they take that lock themselves.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::AcqRel;

use crate::shim::boost::runtime_heaps;
use crate::shim::heap::start;
use crate::shim::loader::glibc;
use crate::shim::memory::{arenas, background, manager, pools, slices};
use crate::shim::mimalloc::fork::ForkHandler;
use crate::shim::os::{sandbox, thread};
use crate::shim::profiler::{attach, counters, sampler};
use crate::shim::session::attached;

unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// Call this before passing on anyone else's handlers.
pub fn register() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, AcqRel)
        && let Some(register) = glibc::REGISTER_ATFORK.next()
    {
        // SAFETY: the library is never unloaded, so the handlers need no owner.
        unsafe { register(Some(prepare), Some(in_parent), Some(in_child), core::ptr::null_mut()) };
    }
}

unsafe extern "C" fn prepare() {
    background::hold_off();
    // With one thread there is nobody to lock out, and this could be a signal handler that has
    // interrupted the holder of a lock. glibc does the same.
    let locks = !glibc::is_single_threaded();
    thread::state().locked_for_fork.set(locks);
    if locks {
        // SAFETY: the lock is recursive, and glibc calls one of the handlers below next.
        // mimalloc cannot start meanwhile, as that is held off.
        unsafe {
            _IO_list_lock();
            start::hold_off();
            manager::lock_for_fork();
            ForkHandler::Lock.run();
            pools::lock_for_fork();
        }
    }
    counters::before_fork();
    attached::before_fork();
}

unsafe extern "C" fn in_parent() {
    if thread::state().locked_for_fork.get() {
        // SAFETY: this undoes `prepare`.
        unsafe {
            pools::unlock_after_fork();
            ForkHandler::Unlock.run();
            manager::unlock_after_fork();
            start::allow();
            _IO_list_unlock();
        }
    }
    start::after_fork_in_parent();
    background::allow_after_fork();
}

unsafe extern "C" fn in_child() {
    if thread::state().locked_for_fork.get() {
        sandbox::after_fork_in_child();
        arenas::after_fork_in_child();
        // SAFETY: this undoes `prepare`. glibc may have reset the lock, so it cannot be unlocked.
        unsafe {
            pools::unlock_after_fork();
            pools::after_fork_in_child();
            ForkHandler::Unlock.run();
            slices::forget_other_threads();
            manager::unlock_after_fork();
            start::allow();
            _IO_list_resetlock();
        }
    }
    start::after_fork_in_child();
    manager::after_fork_in_child();
    runtime_heaps::after_fork_in_child();
    // SAFETY: a forked child has one thread.
    unsafe {
        counters::after_fork_in_child();
        attach::after_fork_in_child();
        sampler::after_fork_in_child();
    }
}
