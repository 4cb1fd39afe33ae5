//! mimalloc's operations, safe to hand a block of any other heap.
//!
//! `mi_free` crashes on a foreign block, so each of these asks mimalloc's page map first. That
//! reads nothing at the address, and works before mimalloc has started.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libmimalloc_sys as mi;

use super::facts::HAS_ALIGNED_BLOCKS;
use super::{Event, Host};

// A page stands here for the first word of its record.
unsafe extern "C" {
    safe fn _mi_safe_ptr_page(address: *mut u8) -> Option<&'static AtomicUsize>;
    fn _mi_page_ptr_unalign(page: *const AtomicUsize, address: *mut u8) -> usize;
    fn mi_allocated_size(block: *mut u8) -> usize;
}

/// macOS aligns every block to 16 bytes, which mimalloc does only from this size up.
const LEAST_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Plain,
    Zeroed,
    /// To a power of two.
    Aligned(usize),
}

impl Request {
    pub fn on_page_boundary() -> Self {
        // SAFETY: sysconf has no preconditions.
        Self::Aligned(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
    }
}

#[inline(always)]
pub fn owns(address: *mut u8) -> bool {
    // SAFETY: it accepts any address.
    unsafe { mi::mi_any_heap_contains(address.cast()) }
}

/// The usable size of a block of mimalloc's, and zero for any other address, even one inside a
/// block: the Objective-C runtime frees whatever has a size.
#[inline(always)]
pub fn size(address: *mut u8) -> usize {
    let Some(page) = _mi_safe_ptr_page(address) else { return 0 };
    // SAFETY: the address is in that page, and these only calculate from its record.
    unsafe {
        let offset = address.addr().wrapping_sub(_mi_page_ptr_unalign(page, address));
        if offset == 0 {
            return mi_allocated_size(address);
        }
        // Aligning moves a pointer up by less than its alignment.
        let is_aligned_block = page.load(Relaxed) & HAS_ALIGNED_BLOCKS != 0
            && offset.ilog2() < address.addr().trailing_zeros();
        if is_aligned_block { mi::mi_usable_size(address.cast()) } else { 0 }
    }
}

/// The usable size that a request would get.
pub fn good_size(size: usize) -> usize {
    // SAFETY: it accepts any size.
    unsafe { mi::mi_good_size(size.max(LEAST_BYTES)) }
}

/// Returns null if there is no memory.
#[inline(always)]
pub fn allocate<H: Host>(size: usize, request: Request) -> *mut u8 {
    if H::is_counting() { allocate_counted::<H>(size, request) } else { take(size, request) }
}

#[inline(always)]
fn take(size: usize, request: Request) -> *mut u8 {
    let size = size.max(LEAST_BYTES);
    // SAFETY: these accept any arguments.
    let block = unsafe {
        match request {
            Request::Plain => mi::mi_malloc(size),
            Request::Zeroed => mi::mi_zalloc(size),
            Request::Aligned(alignment) => mi::mi_malloc_aligned(size, alignment.max(LEAST_BYTES)),
        }
    };
    block.cast()
}

#[inline(never)]
fn allocate_counted<H: Host>(requested: usize, request: Request) -> *mut u8 {
    let block = take(requested, request);
    if !block.is_null() {
        H::count(Event::Allocated { size: requested, usable: size(block) });
    }
    block
}

/// Frees `block` if it is mimalloc's, in one look-up, and returns whether it was.
///
/// # Safety
/// `block` is null or live, and is not used again if this returns true.
#[inline(always)]
pub unsafe fn free_if_own<H: Host>(block: *mut u8) -> bool {
    if H::is_counting() {
        count_free::<H>(block);
    }
    // SAFETY: passed on to the caller.
    unsafe { mi::mi_cfree(block.cast()) }
}

/// # Safety
/// `block` is null or live, and is not used again.
#[inline(always)]
pub unsafe fn free<H: Host>(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !free_if_own::<H>(block) && !block.is_null() {
            H::free_foreign(block);
        }
    }
}

/// Frees a block whose owner is known already, without looking it up again.
///
/// # Safety
/// `block` is a live block of mimalloc's, and is not used again.
#[inline(always)]
pub unsafe fn free_own<H: Host>(block: *mut u8) {
    if H::is_counting() {
        count_free::<H>(block);
    }
    // SAFETY: passed on to the caller.
    unsafe { mi::mi_free(block.cast()) }
}

#[cold]
#[inline(never)]
fn count_free<H: Host>(block: *mut u8) {
    if let usable @ 1.. = size(block) {
        H::count(Event::Freed { usable });
    }
}

/// A block stays with the heap that made it. As on macOS, a size of zero leaves a smallest block.
///
/// # Safety
/// `block` is live, and is not used again unless this returns null.
pub unsafe fn reallocate<H: Host>(block: *mut u8, requested: usize) -> *mut u8 {
    if !owns(block) {
        // SAFETY: passed on to the caller.
        return unsafe { H::reallocate_foreign(block, requested.max(1)) };
    }
    let old_usable = H::is_counting().then(|| size(block));
    // SAFETY: it is mimalloc's, and the caller vouches for the rest.
    let resized: *mut u8 =
        unsafe { mi::mi_realloc(block.cast(), requested.max(LEAST_BYTES)) }.cast();
    if let Some(old_usable) = old_usable.filter(|_| !resized.is_null()) {
        H::count(Event::Reallocated { size: requested, old_usable, usable: size(resized) });
    }
    resized
}
