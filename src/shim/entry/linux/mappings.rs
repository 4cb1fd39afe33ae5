//! What stands in for glibc's `mmap` and its kin under `runtime-heaps` and the profiler.
//!
//! Nothing here is exported. References to glibc's own functions are redirected at load, so a
//! program's wrappers stay in front, and without either no call comes this way.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::Settings;
use crate::shim::boost::runtime_heaps::{self, Change, Request};
use crate::shim::loader::function::functions;
use crate::shim::loader::{bindings, glibc, hooks, repoint};
use crate::shim::os::environment::is_privileged;
use crate::shim::os::sys;
use crate::shim::profiler::sampler::mappings as recorded;
use crate::shim::session::record;

const FAILED: usize = usize::MAX;
const MADV_DONTNEED_LOCKED: c_int = 24;
const MADV_COLLAPSE: c_int = 25;

functions! {
    MMAP = c"mmap"(usize, usize, c_int, c_int, c_int, i64) -> usize;
    MUNMAP = c"munmap"(usize, usize) -> c_int;
    MADVISE = c"madvise"(usize, usize, c_int) -> c_int;
    MREMAP = c"mremap"(usize, usize, usize, c_int, ...) -> usize;
    SBRK = c"sbrk"(isize) -> usize;
    BRK = c"brk"(usize) -> c_int;
}

static IS_REDIRECTED: AtomicBool = AtomicBool::new(false);

/// Call this only at load.
pub fn redirect(settings: &Settings) {
    if originals().is_none() || is_privileged() {
        record::boost(Boost::RuntimeHeaps, Outcome::Refused, 0, 0);
    } else if runtime_heaps::enable(settings.huge_pages) {
        redirect_once();
    }
}

/// Call this only at load.
pub fn redirect_for_profiler() -> Option<()> {
    let (old_move, old_set) = (SBRK.glibc()?, BRK.glibc()?);
    redirect_once();
    let [moved, set] = [move_break as *const (), set_break as _].map(|it| it as usize);
    // SAFETY: constructors run after relocation, and each of ours passes its call on.
    unsafe { bindings::replace(&[(old_move as usize, moved), (old_set as usize, set)]) };
    repoint::libc_symbols([(c"sbrk", moved), (c"brk", set)]);
    Some(())
}

/// The look-ups must come before libc's symbols change.
fn originals() -> Option<[usize; 4]> {
    let (map, unmap) = (MMAP.glibc()? as usize, MUNMAP.glibc()? as usize);
    Some([map, unmap, MADVISE.glibc()? as usize, MREMAP.glibc()? as usize])
}

fn redirect_once() {
    let unchanged = originals().filter(|_| !IS_REDIRECTED.swap(true, Relaxed));
    let Some([old_map, old_unmap, old_advise, old_remap]) = unchanged else { return };
    let [map, unmap, advise, remap] =
        [map as *const (), unmap as _, advise as _, remap as _].map(|it| it as usize);
    // SAFETY: constructors run after relocation, and each of ours passes its call on.
    unsafe {
        bindings::replace(&[
            (old_map, map),
            (old_unmap, unmap),
            (old_advise, advise),
            (old_remap, remap),
        ]);
    }
    // SAFETY: an address and a pointer are passed alike.
    hooks::watch_stand_in(unsafe { core::mem::transmute::<usize, hooks::Madvise>(advise) });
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
    let request = Request { address, length, protection, flags, offset };
    let Some(start) = runtime_heaps::map(request, pass_on) else { return FAILED };
    if flags & libc::MAP_ANONYMOUS != 0 {
        recorded::mapped(pages(start, length));
    } else {
        recorded::unmapping(pages(start, length));
    }
    start
}

unsafe extern "C" fn unmap(address: usize, length: usize) -> c_int {
    runtime_heaps::before(Change::Unmap, address, length);
    recorded::unmapping(pages(address, length));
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
    let old = pages(address, old_length);
    let bin = recorded::moving(old.clone());
    let start = MREMAP.glibc().map_or(FAILED, call);
    if let Some(bin) = bin.filter(|_| start == FAILED || flags & libc::MREMAP_DONTUNMAP != 0) {
        recorded::kept(old, bin);
    }
    match bin {
        _ if start == FAILED => {}
        Some(_) => recorded::mapped(pages(start, new_length)),
        None => recorded::unmapping(pages(start, new_length)),
    }
    start
}

/// glibc's own heap grows by calls inside libc, which do not come here.
unsafe extern "C" fn move_break(change: isize) -> usize {
    // SAFETY: passed on to the caller.
    let old = SBRK.glibc().map_or(FAILED, |sbrk| unsafe { sbrk(change) });
    if old != FAILED {
        note_break(old, old.wrapping_add_signed(change));
    }
    old
}

unsafe extern "C" fn set_break(new: usize) -> c_int {
    let old = glibc::program_break();
    // SAFETY: passed on to the caller.
    let result = BRK.glibc().map_or(-1, |brk| unsafe { brk(new) });
    if result == 0 && old != 0 {
        note_break(old, glibc::program_break());
    }
    result
}

fn note_break(old: usize, new: usize) {
    if new > old {
        recorded::mapped(old..new);
    } else {
        recorded::unmapping(new..old);
    }
}

/// The pages that a call covers. Empty if the kernel will refuse it.
fn pages(address: usize, length: usize) -> Range<usize> {
    let page = sys::page_size();
    let end = address.checked_add(length).and_then(|end| end.checked_next_multiple_of(page));
    address..end.filter(|_| address.is_multiple_of(page)).unwrap_or(address)
}
