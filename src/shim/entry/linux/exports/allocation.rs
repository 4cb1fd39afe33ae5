//! `malloc` and its family.
//!
//! Each has glibc's contract, which is also its safety contract.

use core::ffi::c_int;
use core::ptr::null_mut;

use crate::shim::heap::gate::{self, FastPath, FreeRoute};
use crate::shim::heap::{self, Request, small};
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;
use crate::shim::profiler::counted;
use crate::shim::session;
use crate::shim::zone::model;

#[inline(always)]
pub fn serve_malloc(size: usize) -> *mut u8 {
    if gate::admits_size(FastPath::Plain, size) {
        // SAFETY: the gate admits only small sizes.
        return unsafe {
            small::take_admitted(size)
                .map_or_else(|| heap::allocate_plain(size), |(block, _)| block)
        };
    }
    malloc_past_gate(size)
}

#[inline(never)]
extern "C" fn malloc_past_gate(size: usize) -> *mut u8 {
    if gate::admits_size(FastPath::Counted, size) {
        // SAFETY: that was just checked.
        return unsafe { counted::malloc(size) };
    }
    if session::is_counting() { counted::allocate_plain(size) } else { heap::allocate_plain(size) }
}

#[inline(always)]
pub unsafe fn serve_free(block: *mut u8) {
    // SAFETY: the gate admits only mimalloc's blocks.
    unsafe {
        if gate::admits_block(FastPath::Plain, block) {
            small::free(block, Page::of(block))
        } else if !block.is_null() {
            free_past_gate(block)
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_past_gate(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        if gate::routes_frees_to(FreeRoute::Heap) {
            heap::free(block)
        } else if gate::routes_frees_to(FreeRoute::ZoneModel) {
            model::free(block)
        } else {
            counted::free(block)
        }
    }
}

#[inline(always)]
pub fn serve_calloc(count: usize, size: usize) -> *mut u8 {
    let Some(size) = count.checked_mul(size) else { return heap::out_of_memory() };
    // SAFETY: the gate admits only small sizes.
    unsafe {
        if gate::admits_size(FastPath::Plain, size)
            && let Some((block, page)) = small::take_admitted(size)
        {
            return small::clear(block, page);
        }
    }
    serve(size, Request::Zeroed)
}

#[inline(always)]
pub unsafe fn serve_realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    if block.is_null() { serve_malloc(size) } else { unsafe { resize(block, size) } }
}

/// Apart, so that a program which allocates through `realloc`, as Lua does, saves no registers.
#[inline(never)]
#[unsafe(link_section = ".text.mishim.resize")]
unsafe extern "C" fn resize(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe {
        if size == 0 {
            free_past_gate(block);
            null_mut()
        } else if session::is_counting() {
            counted::reallocate(block, size)
        } else {
            heap::reallocate(block, size)
        }
    }
}

#[inline(never)]
pub fn serve(size: usize, request: Request) -> *mut u8 {
    if session::is_counting() {
        counted::allocate(size, request)
    } else {
        heap::allocate(size, request)
    }
}

/// The size that `pvalloc` allocates. It saturates, so that an impossible size stays impossible.
pub fn whole_pages(size: usize) -> usize {
    size.checked_next_multiple_of(sys::page_size()).unwrap_or(usize::MAX)
}

// Each fast path starts a cache line, so that the processor fetches it in as few as it can.
// Declared here, they also lie together at the start of the code, which spares page faults.
core::arch::global_asm!(
    ".section .text.mishim.malloc,\"ax\"",
    ".balign 64",
    ".section .text.mishim.free,\"ax\"",
    ".balign 64",
    ".section .text.mishim.new,\"ax\"",
    ".balign 64",
    ".section .text.mishim.calloc,\"ax\"",
    ".balign 64",
    ".section .text.mishim.realloc,\"ax\"",
    ".balign 64",
    ".section .text.mishim.resize,\"ax\"",
    ".balign 64",
    ".text",
);

#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.mishim.malloc")]
extern "C" fn malloc(size: usize) -> *mut u8 {
    serve_malloc(size)
}

#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.mishim.free")]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { serve_free(block) }
}

#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.mishim.calloc")]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    serve_calloc(count, size)
}

#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.mishim.realloc")]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe { serve_realloc(block, size) }
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut u8 {
    serve(size, Request::Memalign(alignment))
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
    serve(size, Request::AlignedAlloc(alignment))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut u8, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = serve(size, Request::PosixMemalign(alignment));
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller gives a place for the result.
    unsafe { result.write(block) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut u8 {
    serve(size, Request::Memalign(sys::page_size()))
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut u8 {
    serve(whole_pages(size), Request::Memalign(sys::page_size()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut u8) -> usize {
    // SAFETY: passed on to the caller.
    unsafe { heap::usable_size(block) }
}
