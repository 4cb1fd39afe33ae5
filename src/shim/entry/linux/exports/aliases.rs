//! The names by which programs ask for glibc's own allocator, past any interposer.
//!
//! They reach the shim's heap too, since blocks cross between the two sets of names. But a second
//! interposer behind us calls them to serve our calls, so with one loaded they go straight to glibc.

use super::allocation::{
    serve, serve_calloc, serve_free, serve_malloc, serve_realloc, whole_pages,
};
use crate::shim::heap::{Request, out_of_memory, usable_size};
use crate::shim::loader::{next_allocator, repoint};
use crate::shim::memory::window;
use crate::shim::os::sys;

/// Gives glibc's own `free` and its kin the same treatment, for callers that look them up in libc.
pub fn repoint_libc() -> bool {
    let (free, realloc) = (free_any as *const () as usize, realloc_any as *const () as usize);
    repoint::libc_symbols([
        (c"free", free),
        (c"__libc_free", free),
        (c"realloc", realloc),
        (c"__libc_realloc", realloc),
        (c"malloc_usable_size", usable_size_any as *const () as usize),
    ])
}

fn is_for_glibc(block: *mut u8) -> bool {
    !window::contains(block) && next_allocator::is_interposed()
}

// These three are not exported, so their addresses are ours even if a program defines the names.

unsafe extern "C" fn free_any(block: *mut u8) {
    // SAFETY: the caller's block is glibc's unless it is ours.
    unsafe {
        if !is_for_glibc(block) {
            serve_free(block);
        } else if let Some(free) = next_allocator::FREE.glibc() {
            free(block);
        }
    }
}

unsafe extern "C" fn realloc_any(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller's block is glibc's unless it is ours.
    unsafe {
        if !is_for_glibc(block) {
            return serve_realloc(block, size);
        }
        next_allocator::REALLOC.glibc().map_or_else(out_of_memory, |realloc| realloc(block, size))
    }
}

unsafe extern "C" fn usable_size_any(block: *mut u8) -> usize {
    // SAFETY: the caller's block is glibc's unless it is ours.
    unsafe {
        if window::contains(block) {
            return usable_size(block);
        }
        next_allocator::USABLE_SIZE.glibc().map_or(0, |usable_size| usable_size(block))
    }
}

fn aligned(alignment: usize, size: usize) -> *mut u8 {
    if !next_allocator::is_interposed() {
        return serve(size, Request::Memalign(alignment));
    }
    // SAFETY: memalign accepts any arguments.
    next_allocator::MEMALIGN
        .glibc()
        .map_or_else(out_of_memory, |memalign| unsafe { memalign(alignment, size) })
}

#[unsafe(no_mangle)]
extern "C" fn __libc_malloc(size: usize) -> *mut u8 {
    if !next_allocator::is_interposed() {
        return serve_malloc(size);
    }
    // SAFETY: malloc accepts any size.
    next_allocator::MALLOC.glibc().map_or_else(out_of_memory, |malloc| unsafe { malloc(size) })
}

#[unsafe(no_mangle)]
extern "C" fn __libc_calloc(count: usize, size: usize) -> *mut u8 {
    if !next_allocator::is_interposed() {
        return serve_calloc(count, size);
    }
    // SAFETY: calloc accepts any arguments.
    next_allocator::CALLOC
        .glibc()
        .map_or_else(out_of_memory, |calloc| unsafe { calloc(count, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { realloc_any(block, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_free(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { free_any(block) }
}

/// Binaries built before glibc 2.26 may still call this.
#[unsafe(no_mangle)]
unsafe extern "C" fn cfree(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { serve_free(block) }
}

#[unsafe(no_mangle)]
extern "C" fn __libc_memalign(alignment: usize, size: usize) -> *mut u8 {
    aligned(alignment, size)
}

#[unsafe(no_mangle)]
extern "C" fn __libc_valloc(size: usize) -> *mut u8 {
    aligned(sys::page_size(), size)
}

#[unsafe(no_mangle)]
extern "C" fn __libc_pvalloc(size: usize) -> *mut u8 {
    aligned(sys::page_size(), whole_pages(size))
}
