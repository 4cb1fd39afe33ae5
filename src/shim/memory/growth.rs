//! Following the heap as it grows, to advise huge pages ahead of it.

use core::ops::Range;

use super::auto::{self, Origin};
use super::chunks::{self, Kind, holds_hugetlb};
use super::fault_ahead;
use super::mode::mode;
use super::transparent::{self, keep_small};
use crate::protocol::settings::HugePages;
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;

/// Follows the heap's growth.
///
/// # Safety
/// `block` is a live block of mimalloc's.
#[inline(always)]
pub unsafe fn note_block(block: *mut u8, is_zeroed: bool) {
    // SAFETY: passed on to the caller.
    let size = unsafe { Page::of(block) }.block_size();
    if chunks::may_be_fresh(block as usize, size) {
        note_growth(block as usize, size, is_zeroed);
    }
}

#[cold]
#[inline(never)]
fn note_growth(block: usize, size: usize, is_zeroed: bool) {
    let Some(fresh) = chunks::advance(block, size, is_zeroed) else { return };
    if mode() == HugePages::Auto {
        auto::note_growth(&fresh);
    }
    let huge_page = transparent::page_bytes();
    if fault_ahead::is_enabled()
        && fresh.kind == Kind::Small
        && fresh.range.start.is_multiple_of(huge_page)
    {
        let chunk = fresh.chunk();
        let is_advised = match mode() {
            HugePages::Auto => fresh.advised_end() == chunk.end,
            HugePages::Never => false,
            _ => !holds_hugetlb(chunk.clone()),
        };
        let ahead = fresh.range.end.next_multiple_of(huge_page)..chunk.end;
        fault_ahead::heap_grew(
            huge_page,
            (is_advised && transparent::are_available()).then_some(ahead),
        );
    }
}

/// Advises a block that glibc has mapped.
pub fn note_mapped_block(block: Range<usize>, origin: Origin) {
    // Advice for less than the whole mapping would split it, and glibc could no longer remap it.
    let page = sys::page_size();
    let mapping = block.start & !(page - 1)..block.end.next_multiple_of(page);
    match mode() {
        HugePages::Never => keep_small(mapping),
        HugePages::Auto => auto::note_mapped_block(block.start, mapping, origin),
        _ => _ = transparent::make_huge(mapping),
    }
}
