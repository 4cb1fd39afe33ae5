//! Blocks longer than a kernel page, which the page manager's arenas serve.

use core::ptr::null_mut;

use super::call::catch_up_if_due;
use super::double_free;
use crate::shim::memory::arenas::{self, NewSpan};
use crate::shim::memory::manager::CallKind;

/// Beyond this, the padding would be most of a huge page.
pub const MOST_ALIGNMENT: usize = 64 << 10;

/// Room is made before the block's pages are touched.
#[inline(always)]
fn finish(span: NewSpan) -> *mut u8 {
    catch_up_if_due(CallKind::Allocation);
    span.finish()
}

/// `alignment` is a power of two.
#[inline(never)]
pub fn allocate(size: usize, alignment: usize, room: usize, is_zeroed: bool) -> *mut u8 {
    serve(size, alignment, room, is_zeroed)
}

/// The same for `malloc`, with all that it does not ask for compiled away.
#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    serve(size, 1, 0, false)
}

#[inline(always)]
fn serve(size: usize, alignment: usize, room: usize, is_zeroed: bool) -> *mut u8 {
    match arenas::allocate(size, alignment, room, is_zeroed) {
        Some(span) => finish(span),
        None => null_mut(),
    }
}

/// # Safety
/// `block` is live, in the arena, and not used again.
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut u8, arena: usize) {
    // SAFETY: passed on to the caller.
    unsafe { release(block, arena, false) }
}

/// # Safety
/// As for [`free`].
#[inline(never)]
pub unsafe fn free_after_move(block: *mut u8, arena: usize) {
    // SAFETY: passed on to the caller.
    unsafe { release(block, arena, true) }
}

#[inline(always)]
unsafe fn release(block: *mut u8, arena: usize, has_moved: bool) {
    // SAFETY: as for `free`.
    if unsafe { arenas::free(arena, block, has_moved) }.is_err() {
        double_free::abort(block);
    }
    catch_up_if_due(CallKind::Free);
}

/// Returns whether the block could stay where it is.
///
/// # Safety
/// `block` is live, in the arena, and needed only up to `size`.
pub unsafe fn resize(block: *mut u8, arena: usize, size: usize) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { arenas::resize(arena, block, size) }.map(finish).is_some()
}
