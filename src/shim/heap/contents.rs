//! Copying large blocks without touching memory that the program has left untouched.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::shim::loader::glibc;
use crate::shim::memory::accounts::WISHES;
use crate::shim::memory::discard::discard;
use crate::shim::memory::ledger::{PAGE_BYTES, RANGE_BYTES};
use crate::shim::memory::{arenas, density, window};
use crate::shim::os::sys::{self, Advice};
use crate::shim::os::{sandbox, set_flag};

/// From this size glibc may give a new block a mapping, which `realloc` does not touch.
const LARGE_BYTES: usize = 128 << 10;
/// glibc copies the whole of a block in its heap, but grows a longer one in place more often than we do.
const MOST_COPIED_BYTES: usize = RANGE_BYTES / 2;

/// Moving those keeps discarding the pages that plain copies of shorter ones would fault in again.
static HAS_LONG_SPARSE_BLOCKS: AtomicBool = AtomicBool::new(false);

/// # Safety
/// [`PAGE_BYTES`] are readable at `start`, which is aligned to a word.
#[inline(always)]
unsafe fn is_zero(start: *const u8) -> bool {
    // SAFETY: passed on to the caller. The reads are volatile, as the bytes may be uninitialised.
    let word = |index: usize| unsafe { start.cast::<u64>().add(index).read_volatile() };
    // Branches cost more than reads.
    (0..PAGE_BYTES / 128).all(|part| (0..16).fold(0, |bits, it| bits | word(16 * part + it)) == 0)
}

/// Whether a large block seems to have many pages that were never written, which glibc would leave so.
///
/// # Safety
/// It is live, and at least that long.
pub unsafe fn is_sparse(block: *const u8, length: usize, is_mapped: impl FnOnce() -> bool) -> bool {
    let sample = |eighth: usize| (length / 8 * eighth) & !(PAGE_BYTES - 1);
    // SAFETY: each sample lies in the block, which is aligned to 16 bytes.
    let has_zeros = |&at: &usize| unsafe { is_zero(block.add(sample(at))) };
    if length < LARGE_BYTES || ![1, 3, 5, 7].iter().any(has_zeros) {
        return false;
    } else if length >= MOST_COPIED_BYTES {
        set_flag(&HAS_LONG_SPARSE_BLOCKS, true);
        return true;
    }
    let is_absent = || density::is_resident(block.addr() + length - 1) == Some(false);
    is_mapped() || HAS_LONG_SPARSE_BLOCKS.load(Relaxed) && is_absent()
}

/// Copies all. Among threads, reading absent pages would be dear.
///
/// # Safety
/// Both blocks are live, distinct and at least that long.
pub unsafe fn copy(from: *mut u8, to: *mut u8, length: usize) {
    let bytes = |block: *mut u8| block.addr()..block.addr() + length;
    // A longer block is copied whole only if it seems full.
    let needs_care = length < MOST_COPIED_BYTES
        && !glibc::is_single_threaded()
        && !WISHES.is_frugal.load(Relaxed);
    let source = window::arena_of(from).filter(|_| needs_care);
    source.inspect(|&arena| arenas::before_copy(arena, bytes(from)));
    // SAFETY: passed on to the caller.
    unsafe { to.copy_from_nonoverlapping(from, length) };
    source.and(window::arena_of(to)).inspect(|&arena| arenas::note_written(arena, bytes(to)));
}

/// Copies what is not zero, and gives each piece of the source back to the kernel as it goes.
///
/// # Safety
/// Both blocks are live, distinct and at least that long. `to` is all zeros, and nothing needs the
/// source's contents afterwards.
pub unsafe fn move_onto_zeros(from: *mut u8, to: *mut u8, length: usize) {
    let (mut at, mut discarded) = (0, from.align_offset(sys::page_size()));
    let pages = from.addr() + discarded..(from.addr() + length) & !(sys::page_size() - 1);
    // One call maps the zero page far faster than a fault for each.
    sandbox::unless_filtered(|| sys::advise(pages, Advice::PopulateRead));
    while at < length {
        let end = ((to.addr() + at + 1).next_multiple_of(PAGE_BYTES) - to.addr()).min(length);
        // SAFETY: every offset is within `length`, and blocks are aligned to 16 bytes.
        unsafe {
            if end - at < PAGE_BYTES || !is_zero(from.add(at)) {
                to.add(at).copy_from_nonoverlapping(from.add(at), end - at);
            }
            let done = end.saturating_sub(discarded) & !(sys::page_size() - 1);
            if (done >= RANGE_BYTES || end == length && done > 0) && WISHES.allow_haste() {
                discard(from.addr() + discarded..from.addr() + discarded + done);
                discarded += done;
            }
        }
        at = end;
    }
}
