//! Zeroing and copying large blocks without touching memory that the program has left untouched.

use crate::shim::memory;
use crate::shim::os::sys;

/// From this size glibc gives a new block a mapping, which `calloc` and `realloc` do not touch.
pub const LARGE_BYTES: usize = 128 << 10;
const PAGE: usize = 4096;
/// Each piece of this size is either written or given back.
const PIECE: usize = 2 << 20;

/// # Safety
/// The bytes are readable, and `start` is aligned to a word.
#[inline(always)]
unsafe fn is_zero(start: *const u8, length: usize) -> bool {
    // SAFETY: passed on to the caller. The reads are volatile, as the bytes may be uninitialised.
    (0..length / 8).all(|word| unsafe { start.cast::<u64>().add(word).read_volatile() } == 0)
}

/// Zeroes a reused block. Where it is mostly zero already, it was probably never touched, and
/// discarding keeps it so.
///
/// # Safety
/// The caller has the block to itself, and it is mimalloc's.
pub unsafe fn zero(block: *mut u8, size: usize) {
    let (mut at, end) = (block as usize, block as usize + size);
    while at < end {
        let piece = at..(at + 1).next_multiple_of(PIECE).min(end);
        let pages =
            piece.start.next_multiple_of(sys::page_size())..piece.end & !(sys::page_size() - 1);
        let sample = |index: usize| {
            (pages.start + (pages.end - pages.start) / 16 * (2 * index + 1)) & !(PAGE - 1)
        };
        // SAFETY: all of these lie in the block.
        unsafe {
            let is_sparse = pages.end >= pages.start + LARGE_BYTES / 2
                && !memory::is_on_huge_pages(at)
                && (0..8).filter(|&index| is_zero(sample(index) as *const u8, PAGE)).count() >= 2;
            let discarded = if is_sparse && memory::discard(pages.clone()).is_ok() {
                pages
            } else {
                piece.end..piece.end
            };
            for part in [piece.start..discarded.start, discarded.end..piece.end] {
                (part.start as *mut u8).write_bytes(0, part.end - part.start);
            }
        }
        at = piece.end;
    }
}

/// Copies a block, but not the pages of it that are zero on both sides.
///
/// # Safety
/// Both blocks are live, distinct and at least that long.
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
    let (mut copied, mut at) = (0, to.align_offset(PAGE).min(length));
    // SAFETY: every offset is within `length`, and blocks are aligned to 16 bytes.
    unsafe {
        while length >= LARGE_BYTES && at + PAGE <= length {
            if is_zero(from.add(at), PAGE)
                && !memory::is_on_huge_pages(to.add(at) as usize)
                && is_zero(to.add(at), PAGE)
            {
                to.add(copied).copy_from_nonoverlapping(from.add(copied), at - copied);
                copied = at + PAGE;
            }
            at += PAGE;
        }
        to.add(copied).copy_from_nonoverlapping(from.add(copied), length - copied);
    }
}

/// Like [`copy`], but gives each piece of the source back to the kernel once it has been copied.
///
/// # Safety
/// As for [`copy`], and nothing needs the source's contents afterwards.
pub unsafe fn copy_and_discard(from: *mut u8, to: *mut u8, length: usize) {
    let mut at = 0;
    while at < length {
        let end = ((from.addr() + at + 1).next_multiple_of(PIECE) - from.addr()).min(length);
        let first_page = (from.addr() + at).next_multiple_of(sys::page_size());
        let pages = (from.addr() + end).saturating_sub(first_page) & !(sys::page_size() - 1);
        // SAFETY: the piece lies in both blocks, and the pages lie in the piece.
        unsafe {
            copy(from.add(at), to.add(at), end - at);
            let _ = sys::discard(first_page, pages);
        }
        at = end;
    }
}
