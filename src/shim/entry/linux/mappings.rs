//! What stands in for glibc's `mmap` and its kin under `runtime-heaps`.
//!
//! Nothing here is exported. References to glibc's own functions are redirected at load, so a
//! program's wrappers stay in front, and without the boost no call comes this way.

use core::ffi::c_int;

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::Settings;
use crate::shim::loader::function::functions;
use crate::shim::loader::{bindings, repoint};
use crate::shim::memory::runtime_heaps::{self, Change, Request};
use crate::shim::os::environment::is_privileged;
use crate::shim::session::record;

const FAILED: usize = usize::MAX;
const MADV_DONTNEED_LOCKED: c_int = 24;
const MADV_COLLAPSE: c_int = 25;

functions! {
    MMAP = c"mmap"(usize, usize, c_int, c_int, c_int, i64) -> usize;
    MUNMAP = c"munmap"(usize, usize) -> c_int;
    MADVISE = c"madvise"(usize, usize, c_int) -> c_int;
    MREMAP = c"mremap"(usize, usize, usize, c_int, ...) -> usize;
}

/// Call this only at load.
pub fn redirect(settings: &Settings) {
    // The look-ups must come before libc's symbols change.
    let found = (MMAP.glibc(), MUNMAP.glibc(), MADVISE.glibc(), MREMAP.glibc());
    let ((Some(old_map), Some(old_unmap), Some(old_advise), Some(old_remap)), false) =
        (found, is_privileged())
    else {
        return record::boost(Boost::RuntimeHeaps, Outcome::Refused, 0, 0);
    };
    if !runtime_heaps::enable(settings.huge_pages) {
        return;
    }
    let [map, unmap, advise, remap] =
        [map as *const (), unmap as _, advise as _, remap as _].map(|it| it as usize);
    // SAFETY: constructors run after relocation, and each of ours passes its call on.
    unsafe {
        bindings::replace(&[
            (old_map as usize, map),
            (old_unmap as usize, unmap),
            (old_advise as usize, advise),
            (old_remap as usize, remap),
        ]);
    }
    // For lazy binding, and for objects that are loaded later.
    let is_repointed = repoint::libc_symbols([
        (c"mmap", map),
        (c"mmap64", map),
        (c"munmap", unmap),
        (c"madvise", advise),
        (c"mremap", remap),
    ]);
    if !is_repointed {
        runtime_heaps::stop(Outcome::Refused);
    }
}

unsafe extern "C" fn map(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> usize {
    let pass_on = || {
        // SAFETY: passed on to the caller.
        let start = unsafe { MMAP.glibc()?(address, length, protection, flags, file, offset) };
        (start != FAILED).then_some(start)
    };
    runtime_heaps::map(Request { address, length, protection, flags, offset }, pass_on)
        .unwrap_or(FAILED)
}

unsafe extern "C" fn unmap(address: usize, length: usize) -> c_int {
    runtime_heaps::before(Change::Unmap, address, length);
    // SAFETY: passed on to the caller.
    MUNMAP.glibc().map_or(-1, |unmap| unsafe { unmap(address, length) })
}

unsafe extern "C" fn advise(address: usize, length: usize, advice: c_int) -> c_int {
    match advice {
        libc::MADV_DONTNEED | MADV_DONTNEED_LOCKED => {
            runtime_heaps::before(Change::Discard, address, length);
        }
        libc::MADV_HUGEPAGE | libc::MADV_NOHUGEPAGE | MADV_COLLAPSE | libc::MADV_MERGEABLE => {
            runtime_heaps::before(Change::Advise, address, length);
        }
        _ => {}
    }
    // SAFETY: passed on to the caller.
    MADVISE.glibc().map_or(-1, |advise| unsafe { advise(address, length, advice) })
}

/// The last argument is variadic, which both architectures pass like a named one.
unsafe extern "C" fn remap(
    address: usize,
    old_length: usize,
    new_length: usize,
    flags: c_int,
    target: usize,
) -> usize {
    runtime_heaps::before(Change::Remap, address, old_length);
    let tail = old_length.saturating_sub(new_length);
    runtime_heaps::before(Change::Unmap, address.wrapping_add(new_length), tail);
    if flags & libc::MREMAP_FIXED != 0 {
        runtime_heaps::before(Change::Unmap, target, new_length);
    }
    // SAFETY: passed on to the caller.
    let call = |remap: unsafe extern "C" fn(_, _, _, _, ...) -> _| unsafe {
        remap(address, old_length, new_length, flags, target)
    };
    MREMAP.glibc().map_or(FAILED, call)
}
