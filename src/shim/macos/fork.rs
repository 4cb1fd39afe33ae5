//! mimalloc's locks across a fork.
//!
//! As `pthread_atfork` handlers, its own would hold them all through libSystem's fork work, which
//! allocates and takes locks whose holders may be allocating. So they run from the zone's lock
//! callbacks, where libmalloc locks Apple's heap. The build script sends us the registration.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

type Handler = Option<unsafe extern "C" fn()>;

unsafe extern "C" {
    fn _mi_fork_child_zone();
}

static LOCK: AtomicPtr<()> = AtomicPtr::new(null_mut());
static UNLOCK: AtomicPtr<()> = AtomicPtr::new(null_mut());

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_pthread_atfork(
    lock: *mut (),
    unlock: *mut (),
    child: Handler,
) -> c_int {
    LOCK.store(lock, Relaxed);
    UNLOCK.store(unlock, Relaxed);
    // SAFETY: the library is never unloaded, and this handler unlocks only what is still locked.
    unsafe { libc::pthread_atfork(None, None, child) }
}

fn run(handler: &AtomicPtr<()>) {
    // SAFETY: it is null or one of mimalloc's handlers, and libmalloc calls us in their order.
    unsafe {
        if let Some(handler) = core::mem::transmute::<*mut (), Handler>(handler.load(Relaxed)) {
            handler();
        }
    }
}

pub fn lock() {
    run(&LOCK);
}

pub fn unlock() {
    run(&UNLOCK);
}

/// Readies the heap for libSystem, which allocates before any `pthread_atfork` handler has run.
pub fn unlock_in_child() {
    unlock();
    // SAFETY: the zone is registered once, so this runs once in each child, as mimalloc needs.
    unsafe { _mi_fork_child_zone() };
}
