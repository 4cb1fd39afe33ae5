//! Mapping mimalloc's arenas, on small, transparent huge or hugetlb pages.

use core::ffi::c_int;
use core::ops::Range;

use super::chunks::{self, holds_hugetlb};
use super::mode::mode;
use super::transparent::{self, keep_small};
use super::window::{self, FIRST_ARENA_BYTES};
use super::{density, hugetlb};
use crate::protocol::session::HeapState;
use crate::protocol::settings::HugePages;
use crate::shim::mimalloc::layout::CHUNK_BYTES;
use crate::shim::mimalloc::options;
use crate::shim::os::sys;

const LARGEST_ARENA_BYTES: usize = 1 << 30;

/// Call this just before mimalloc starts.
pub fn prepare() {
    transparent::probe_kernel();
    match mode() {
        HugePages::Never => options::ALLOW_THP.prefer(1),
        mode @ (HugePages::Hugetlb | HugePages::Hugetlb1G) => {
            hugetlb::choose_pool(mode);
            options::ARENA_EAGER_COMMIT.set(1);
        }
        HugePages::Auto => density::probe_filters(),
        HugePages::Always => {}
    }
    // Blocks big enough for these are glibc's, and moving pages would bypass the window.
    options::REMAP_THRESHOLD.set(0);
    options::OS_EXTEND.set(0);
    options::MAX_VABITS.set(window::address_bits().into());
    size_next_arena();
}

/// Arenas double with the heap, so that it maps at most about twice what it uses. Hugetlb pages
/// are claimed as they are mapped, so those arenas stay small.
fn size_next_arena() {
    let doubling = window::mapped_bytes().clamp(FIRST_ARENA_BYTES, LARGEST_ARENA_BYTES)
        / CHUNK_BYTES
        * CHUNK_BYTES;
    let bytes = hugetlb::page_bytes_on_offer().map_or(doubling, |page| page.max(FIRST_ARENA_BYTES));
    options::ARENA_RESERVE.prefer((bytes >> 10) as _);
}

/// Maps memory for mimalloc, or says why it can have none.
pub fn map(length: usize, protection: c_int, flags: c_int) -> Result<usize, HeapState> {
    if !window::limits_allow(length) {
        return Err(HeapState::AddressSpaceLimited);
    }
    map_and_advise(length, protection, flags).map_err(|_| HeapState::MemoryRefused)
}

fn map_and_advise(length: usize, protection: c_int, flags: c_int) -> sys::Result<usize> {
    let is_arena = length >= CHUNK_BYTES;
    let flags = sys::ANONYMOUS | (flags & libc::MAP_NORESERVE);
    let from_pool =
        if is_arena && protection == sys::READ_WRITE { hugetlb::map(length, flags) } else { None };
    let Range { start: address, end: pool_end } = match from_pool {
        Some(pool_pages) => pool_pages,
        None => window::fill(length, 0, |at| sys::map_at(at, length, protection, flags))
            .map(|at| at..at)?,
    };
    let ordinary = pool_end..address + length;
    if is_arena && !matches!(mode(), HugePages::Auto | HugePages::Never) {
        transparent::make_huge(ordinary);
    } else {
        keep_small(ordinary);
    }
    if is_arena {
        // Where memory is committed on demand, mimalloc's records cannot be read ahead of it.
        if protection == sys::READ_WRITE {
            chunks::mark_arena(address..address + length);
        }
        size_next_arena();
    }
    Ok(address)
}

/// Gives memory back to the kernel. On success it reads as zeros.
///
/// # Safety
/// Nothing needs the range's contents.
pub unsafe fn discard(range: Range<usize>) -> sys::Result<()> {
    // The kernel reports success for a part of a hugetlb page, and leaves it as it was.
    if holds_hugetlb(range.clone()) {
        return Err(libc::EPERM);
    }
    // SAFETY: passed on to the caller.
    unsafe { sys::discard(range.start, range.len()) }
}

/// The least that can be given back without splitting a huge page.
pub fn release_unit() -> usize {
    if mode() == HugePages::Never || !transparent::are_available() {
        0
    } else {
        transparent::page_bytes()
    }
}
