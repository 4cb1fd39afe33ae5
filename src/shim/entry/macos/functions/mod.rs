//! The functions that take the place of libSystem's. Each has the contract of the one that it
//! replaces, which is also its safety contract.
//!
//! They reach macOS only through [`System`], so tests run them on Linux too.

use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;

use crate::shim::zone::heap::{self, Request};
use crate::shim::zone::{Event, Host, Zone};

/// The allocator that the program would have had without us.
pub trait System: Host {
    /// Whether new blocks come from mimalloc.
    fn is_replaced() -> bool;

    fn allocate(size: usize, request: Request) -> *mut u8;

    /// Zero for an address that is no block.
    fn size(address: *mut u8) -> usize;

    fn good_size(size: usize) -> usize;

    /// # Safety
    /// As for `malloc_zone_free`.
    unsafe fn zone_free(zone: *mut Zone, block: *mut u8);

    /// # Safety
    /// As for `malloc_zone_realloc`.
    unsafe fn zone_reallocate(zone: *mut Zone, block: *mut u8, size: usize) -> *mut u8;

    fn set_errno(code: c_int);
}

/// Only the heap that serves new blocks is counted, so that no call is counted twice.
#[inline(always)]
fn counts_system<S: System>() -> bool {
    S::is_counting() && !S::is_replaced()
}

#[inline(always)]
fn allocate<S: System>(size: usize, request: Request) -> *mut u8 {
    let block = if S::is_replaced() {
        heap::allocate::<S>(size, request)
    } else {
        from_system::<S>(size, request)
    };
    if block.is_null() { fail::<S>(libc::ENOMEM) } else { block }
}

#[inline(never)]
fn from_system<S: System>(size: usize, request: Request) -> *mut u8 {
    let block = S::allocate(size, request);
    if S::is_counting() && !block.is_null() {
        S::count(Event::Allocated { size, usable: S::size(block) });
    }
    block
}

#[cold]
fn fail<S: System>(code: c_int) -> *mut u8 {
    S::set_errno(code);
    null_mut()
}

fn is_valid_alignment(alignment: usize) -> bool {
    alignment.is_power_of_two() && alignment >= size_of::<usize>()
}

pub extern "C" fn malloc<S: System>(size: usize) -> *mut u8 {
    allocate::<S>(size, Request::Plain)
}

pub extern "C" fn calloc<S: System>(count: usize, size: usize) -> *mut u8 {
    allocate::<S>(count.saturating_mul(size), Request::Zeroed)
}

pub extern "C" fn valloc<S: System>(size: usize) -> *mut u8 {
    allocate::<S>(size, Request::on_page_boundary())
}

/// macOS keeps C11's first rule, that the size be a multiple of the alignment.
pub extern "C" fn aligned_alloc<S: System>(alignment: usize, size: usize) -> *mut u8 {
    if !is_valid_alignment(alignment) || size & (alignment - 1) != 0 {
        return fail::<S>(libc::EINVAL);
    }
    allocate::<S>(size, Request::Aligned(alignment))
}

pub unsafe extern "C" fn posix_memalign<S: System>(
    result: *mut *mut u8,
    alignment: usize,
    size: usize,
) -> c_int {
    if !is_valid_alignment(alignment) {
        return libc::EINVAL;
    }
    let block = allocate::<S>(size, Request::Aligned(alignment));
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller gives a place for the result.
    unsafe { result.write(block) };
    0
}

pub unsafe extern "C" fn free<S: System>(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !heap::free_if_own::<S>(block) && !block.is_null() {
            free_in_system::<S>(block);
        }
    }
}

#[inline(never)]
unsafe fn free_in_system<S: System>(block: *mut u8) {
    if counts_system::<S>() {
        S::count(Event::Freed { usable: S::size(block) });
    }
    // SAFETY: as for `free`, with a block that is not mimalloc's.
    unsafe { S::free_foreign(block) }
}

pub unsafe extern "C" fn realloc<S: System>(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return malloc::<S>(size);
    }
    let old_usable = (counts_system::<S>() && !heap::owns(block)).then(|| S::size(block));
    // SAFETY: passed on to the caller.
    let resized = unsafe { heap::reallocate::<S>(block, size) };
    if resized.is_null() {
        return fail::<S>(libc::ENOMEM);
    }
    if let Some(old_usable) = old_usable {
        S::count(Event::Reallocated { size, old_usable, usable: S::size(resized) });
    }
    resized
}

pub unsafe extern "C" fn reallocf<S: System>(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller gives up the block whether or not it can be resized.
    unsafe {
        let resized = realloc::<S>(block, size);
        if resized.is_null() {
            free::<S>(block);
            return fail::<S>(libc::ENOMEM);
        }
        resized
    }
}

pub extern "C" fn size<S: System>(address: *mut u8) -> usize {
    match heap::size(address) {
        0 => S::size(address),
        size => size,
    }
}

pub extern "C" fn good_size<S: System>(size: usize) -> usize {
    if S::is_replaced() { heap::good_size(size) } else { S::good_size(size) }
}

// Callers take a block from `malloc` to be the default zone's, and Apple's would abort on ours.

pub unsafe extern "C" fn zone_free<S: System>(zone: *mut Zone, block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !heap::free_if_own::<S>(block) && !block.is_null() {
            S::zone_free(zone, block);
        }
    }
}

pub unsafe extern "C" fn zone_realloc<S: System>(
    zone: *mut Zone,
    block: *mut u8,
    size: usize,
) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe {
        if heap::owns(block) {
            realloc::<S>(block, size)
        } else {
            S::zone_reallocate(zone, block, size)
        }
    }
}

pub unsafe extern "C" fn zone_batch_free<S: System>(
    zone: *mut Zone,
    blocks: *mut *mut u8,
    count: c_uint,
) {
    for index in 0..count as usize {
        // SAFETY: the caller gives up that many blocks.
        unsafe { zone_free::<S>(zone, blocks.add(index).read()) };
    }
}

#[cfg(test)]
mod tests;
