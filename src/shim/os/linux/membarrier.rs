//! Ordering the memory accesses of all the process's running threads, as a fence in each would.
//!
//! A process must register for that, and one with threads then waits some 15 ms for the kernel.

use core::ffi::c_int;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use super::{sandbox, sys};

const UNWANTED: u8 = 0;
const WANTED: u8 = 1;
const REFUSED: u8 = 2;

static REGISTRATION: AtomicU8 = AtomicU8::new(UNWANTED);

fn command(command: c_int) -> Option<sys::Result<usize>> {
    // SAFETY: these commands touch no memory.
    sandbox::unless_any_filter(|| unsafe { sys::call(libc::SYS_membarrier, [command as usize]) })
}

/// Returns whether it could, without waiting.
pub fn try_fence() -> bool {
    let result = command(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if result == Some(Err(libc::EPERM)) {
        REGISTRATION.fetch_max(WANTED, Relaxed);
    }
    matches!(result, Some(Ok(_)))
}

/// Returns whether it could.
pub fn fence() -> bool {
    try_fence() || register_if_wanted() && try_fence()
}

/// Whether a fence has failed for lack of it.
pub fn wants_registration() -> bool {
    REGISTRATION.load(Relaxed) == WANTED
}

/// Returns whether it has just done so.
pub fn register_if_wanted() -> bool {
    wants_registration() && {
        let is_done =
            matches!(command(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), Some(Ok(_)));
        REGISTRATION.store(if is_done { UNWANTED } else { REFUSED }, Relaxed);
        is_done
    }
}
