//! Calls after which the heap's spare address space would cost the program, so that it is unmapped.

use core::ffi::{c_int, c_long, c_void};

use super::{draining, start};
use crate::protocol::session::HeapState;
use crate::shim::memory::{kept_block, observer, pools, window};
use crate::shim::os::{futex, sandbox, sys, vfork};

/// The kernel charges for, and fills, all that is mapped, spare room included.
#[inline(always)]
pub fn around_mlockall(flags: c_int, call: impl FnOnce() -> c_long) -> c_long {
    observer::tell(|it| (it.before_limit)());
    kept_block::release();
    if flags & libc::MCL_CURRENT != 0 {
        pools::unmap_free_pages();
    }
    let result = call();
    if result == 0 && flags & libc::MCL_FUTURE != 0 {
        start::fall_back(HeapState::MemoryLocked);
    }
    result
}

/// The heap keeps the addresses of freed memory, which may be more than a new limit allows.
#[inline(always)]
pub fn around_limit(
    process: c_int,
    resource: u32,
    new: *const c_void,
    call: impl FnOnce() -> c_long,
) -> c_long {
    if !matches!(resource, libc::RLIMIT_AS | libc::RLIMIT_DATA)
        || new.is_null()
        || vfork::is_child()
    {
        return call();
    }
    // SAFETY: it is called only once the kernel has read the number.
    let limit = || unsafe { new.cast::<u64>().read_unaligned() };
    // Under a filter there is no telling, and falling back needlessly costs only speed.
    let is_own = process == 0
        || sandbox::unless_filtered(sys::process_id).is_none_or(|id| id == process as u32);
    if is_own {
        observer::tell(|it| (it.before_limit)());
        kept_block::release();
    }
    // Read first, since the call may put the old limit in the same place.
    let asked = (start::has_run() && is_own && futex::can_read_all(new.addr(), 8)).then(limit);
    // Beforehand too, or other threads would find no room until it was done.
    if asked.is_some_and(|asked| !window::fits_under(asked)) {
        pools::unmap_free_pages();
    }
    let result = call();
    if result == 0 && is_own {
        window::note_limit(asked.unwrap_or_else(limit));
    }
    if start::has_run() && !window::limits_allow(0) {
        draining::fill_gaps_first();
        start::fall_back(HeapState::AddressSpaceLimited);
        pools::unmap_free_pages();
    }
    result
}
