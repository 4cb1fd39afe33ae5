//! What libmalloc calls through the zone. Each has libmalloc's contract as its safety contract.
//!
//! None may allocate with the system's `malloc`, which leads back here once the zone is promoted.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr::null_mut;

use super::heap::{self, Request};
use super::layout::{Boolean, Introspection, Statistics, VERSION, Zone};
use super::{Host, statistics};

const KERN_NOT_SUPPORTED: c_int = 46;

impl Zone {
    pub const fn of_mimalloc<H: Host>() -> Self {
        Self {
            reserved1: 0,
            reserved2: 0,
            size,
            malloc: malloc::<H>,
            calloc: calloc::<H>,
            valloc: valloc::<H>,
            free: free::<H>,
            realloc: realloc::<H>,
            // The heap is the whole process's, so no caller may destroy it.
            destroy: do_nothing,
            zone_name: c"mishim".as_ptr(),
            batch_malloc: batch_malloc::<H>,
            batch_free: batch_free::<H>,
            introspect: const { &Introspection::of_mimalloc::<H>() },
            version: VERSION,
            memalign: memalign::<H>,
            free_definite_size: free_definite_size::<H>,
            pressure_relief,
            claimed_address,
            later_versions: [0; _],
        }
    }
}

impl Introspection {
    /// libmalloc tests only the callbacks for discharge checking for null.
    const fn of_mimalloc<H: Host>() -> Self {
        Self {
            enumerator,
            good_size,
            check,
            print,
            log,
            force_lock: force_lock::<H>,
            force_unlock: force_unlock::<H>,
            statistics: fill_statistics,
            zone_locked,
            enable_discharge_checking: 0,
            disable_discharge_checking: 0,
            discharge: 0,
            enumerate_discharged_pointers: 0,
            reinit_lock: reinit_lock::<H>,
            later_versions: [0; _],
        }
    }
}

extern "C" fn size(_: *mut Zone, address: *mut u8) -> usize {
    heap::size(address)
}

extern "C" fn claimed_address(_: *mut Zone, address: *mut u8) -> Boolean {
    heap::owns(address).into()
}

extern "C" fn good_size(_: *mut Zone, size: usize) -> usize {
    heap::good_size(size)
}

extern "C" fn malloc<H: Host>(_: *mut Zone, size: usize) -> *mut u8 {
    heap::allocate::<H>(size, Request::Plain)
}

extern "C" fn calloc<H: Host>(_: *mut Zone, count: usize, size: usize) -> *mut u8 {
    heap::allocate::<H>(count.saturating_mul(size), Request::Zeroed)
}

extern "C" fn valloc<H: Host>(_: *mut Zone, size: usize) -> *mut u8 {
    heap::allocate::<H>(size, Request::on_page_boundary())
}

extern "C" fn memalign<H: Host>(_: *mut Zone, alignment: usize, size: usize) -> *mut u8 {
    if !alignment.is_power_of_two() {
        return null_mut();
    }
    heap::allocate::<H>(size, Request::Aligned(alignment))
}

/// Callers that name the default zone can pass blocks from before it was ours.
unsafe extern "C" fn free<H: Host>(_: *mut Zone, block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { heap::free::<H>(block) }
}

unsafe extern "C" fn free_definite_size<H: Host>(_: *mut Zone, block: *mut u8, _size: usize) {
    // SAFETY: libmalloc calls this only for a block that `size` has claimed.
    unsafe { heap::free_own::<H>(block) }
}

unsafe extern "C" fn realloc<H: Host>(zone: *mut Zone, block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return malloc::<H>(zone, size);
    }
    // SAFETY: passed on to the caller.
    unsafe { heap::reallocate::<H>(block, size) }
}

unsafe extern "C" fn batch_malloc<H: Host>(
    zone: *mut Zone,
    size: usize,
    results: *mut *mut u8,
    wanted: c_uint,
) -> c_uint {
    for made in 0..wanted {
        let block = malloc::<H>(zone, size);
        if block.is_null() {
            return made;
        }
        // SAFETY: the caller gives room for `wanted` results.
        unsafe { results.add(made as usize).write(block) };
    }
    wanted
}

unsafe extern "C" fn batch_free<H: Host>(_: *mut Zone, blocks: *mut *mut u8, count: c_uint) {
    for index in 0..count as usize {
        // SAFETY: the caller gives up that many blocks.
        unsafe { heap::free::<H>(blocks.add(index).read()) };
    }
}

/// Gives back all that it can, whatever the goal, and returns how much that was.
extern "C" fn pressure_relief(_: *mut Zone, _goal: usize) -> usize {
    statistics::collect()
}

unsafe extern "C" fn fill_statistics(_: *mut Zone, result: *mut Statistics) {
    // SAFETY: the caller gives a place for the result.
    unsafe { result.write(statistics::read()) }
}

extern "C" fn print(_: *mut Zone, _verbose: Boolean) {
    statistics::print();
}

/// mimalloc cannot list its blocks while other threads run, nor from another process. An empty
/// list would have `leaks` report a clean heap.
extern "C" fn enumerator(
    _: c_uint,
    _: *mut c_void,
    _: c_uint,
    _: usize,
    _: usize,
    _: usize,
) -> c_int {
    KERN_NOT_SUPPORTED
}

/// This build of mimalloc keeps nothing to check against, and failure would abort the program.
extern "C" fn check(_: *mut Zone) -> Boolean {
    true.into()
}

/// mimalloc has no log to switch on.
extern "C" fn log(_: *mut Zone, _address: *mut u8) {}

/// No lock covers the zone as a whole.
extern "C" fn zone_locked(_: *mut Zone) -> Boolean {
    false.into()
}

extern "C" fn force_lock<H: Host>(_: *mut Zone) {
    H::before_fork();
}

extern "C" fn force_unlock<H: Host>(_: *mut Zone) {
    H::after_fork_in_parent();
}

extern "C" fn reinit_lock<H: Host>(_: *mut Zone) {
    // SAFETY: libmalloc makes this call only in a new child.
    unsafe { H::after_fork_in_child() };
}

extern "C" fn do_nothing(_: *mut Zone) {}
