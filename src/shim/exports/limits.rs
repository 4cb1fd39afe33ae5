//! Calls after which mimalloc's spare address space would cost the program. They pass through
//! unchanged, and the shim unmaps that space.

use core::ffi::{c_int, c_long, c_void};

use super::process::missing;
use crate::protocol::session::HeapState;
use crate::shim::backing::functions;
use crate::shim::mimalloc::{self, arenas};
use crate::shim::{futex, leftovers, sandbox, start, sys, window};

/// Exports each function as a call of the one behind ours, made through `$around`.
macro_rules! passed_on {
    ($($name:ident = $symbol:literal ($($argument:ident: $kind:ty),*) in $around:ident($($key:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
            functions! { BEHIND = $symbol($($kind),*) -> c_int; }
            let Some(next) = BEHIND.next() else { return missing() as c_int };
            // SAFETY: passed on to the caller.
            $around($($key,)* || unsafe { next($($argument),*) }.into()) as c_int
        }
    )*};
}

passed_on! {
    mlockall = c"mlockall"(flags: c_int) in around_mlockall(flags);
    setrlimit = c"setrlimit"(resource: u32, new: *const c_void) in around_limit(0, resource, new);
    setrlimit64 = c"setrlimit64"(resource: u32, new: *const c_void) in around_limit(0, resource, new);
    prlimit = c"prlimit"(pid: c_int, resource: u32, new: *const c_void, old: *mut c_void) in around_limit(pid, resource, new);
    prlimit64 = c"prlimit64"(pid: c_int, resource: u32, new: *const c_void, old: *mut c_void) in around_limit(pid, resource, new);
}

/// The kernel charges for, and fills, all that is mapped, and an arena is mostly spare room.
#[inline(always)]
pub fn around_mlockall(flags: c_int, call: impl FnOnce() -> c_long) -> c_long {
    if flags & libc::MCL_CURRENT != 0
        && let Some(mimalloc) = mimalloc::started()
    {
        arenas::unmap_free_slices(mimalloc);
    }
    let result = call();
    if result == 0 && flags & libc::MCL_FUTURE != 0 {
        start::stand_aside(HeapState::MemoryLocked);
    }
    result
}

/// mimalloc keeps the addresses of freed memory, which may be more than a new limit allows.
#[inline(always)]
pub fn around_limit(
    process: c_int,
    resource: u32,
    new: *const c_void,
    call: impl FnOnce() -> c_long,
) -> c_long {
    if !matches!(resource, libc::RLIMIT_AS | libc::RLIMIT_DATA) || new.is_null() {
        return call();
    }
    // SAFETY: it is called only once the kernel has read the number.
    let limit = || unsafe { new.cast::<u64>().read_unaligned() };
    let is_readable = || [0, 7].iter().all(|&end| futex::can_read(new.addr().wrapping_add(end)));
    // Under a filter there is no telling, and standing aside needlessly costs only speed.
    let is_own = process == 0
        || sandbox::unless_filtered(sys::process_id).is_none_or(|id| id == process as u32);
    let started = mimalloc::started();
    // Read first, since the call may put the old limit in the same place.
    let asked = (started.is_some() && is_own && is_readable()).then(limit);
    // Beforehand too, or other threads would find no room until it was done.
    if let Some((mimalloc, asked)) = started.zip(asked)
        && !window::fits_under(asked)
    {
        arenas::unmap_free_slices(mimalloc);
    }
    let result = call();
    if result == 0 && is_own {
        window::note_limit(asked.unwrap_or_else(limit));
    }
    if let Some(mimalloc) = mimalloc::started()
        && !window::limits_allow(0)
    {
        leftovers::lend_first();
        start::stand_aside(HeapState::AddressSpaceLimited);
        arenas::unmap_free_slices(mimalloc);
    }
    result
}
