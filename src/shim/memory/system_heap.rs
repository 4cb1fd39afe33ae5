//! `huge-pages=never` for the system allocator's memory, which gets huge pages by the kernel's
//! default or under glibc's `hugetlb` tunable.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::ledger::RANGE_BYTES;
use super::transparent::{self, mode};
use crate::protocol::settings::HugePages;
use crate::shim::loader::glibc;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

/// The end of the main heap when it was last advised.
static ADVISED_BREAK: AtomicUsize = AtomicUsize::new(0);

/// Call this with each new or resized block of the system allocator's.
#[inline(always)]
pub fn keep_small_if_asked(block: *mut u8, size: usize) {
    if mode() == HugePages::Never && !block.is_null() {
        keep_small(block.addr()..block.addr() + size);
    }
}

#[cold]
fn keep_small(block: Range<usize>) {
    let (page, end) = (sys::page_size(), glibc::program_break());
    // Mappings can lie below the main heap too, but never this near to it.
    let is_at_break = end.checked_sub(block.end).is_some_and(|padding| padding < 1 << 30);
    let has_grown = is_at_break && ADVISED_BREAK.swap(end, Relaxed) < end;
    if !has_grown && block.end.saturating_sub(block.start) < RANGE_BYTES {
        return;
    }
    // The block that makes the main heap grow starts in the part that was there before.
    let pages =
        block.start & !(page - 1)..if has_grown { end } else { block.end }.next_multiple_of(page);
    transparent::make_small(pages.clone());
    // glibc has written a header at each end already, which may have brought in a huge page. With
    // padding, the second can lie in a later range.
    let later_ranges = (block.end.next_multiple_of(RANGE_BYTES)..pages.end).step_by(RANGE_BYTES);
    for header in [pages.start, block.end & !(page - 1)].into_iter().chain(later_ranges) {
        sandbox::unless_filtered(|| sys::advise(header..header + page, Advice::Cold));
    }
}
