//! Routing: which heap serves each request, and which gets each block back.

use core::ptr::null_mut;

use super::gate::{self, FastPath};
use super::request::{MOST_SMALL_BYTES, Request};
use super::system::{self, OWN_MAPPING_BYTES};
use super::{draining, small, spans, start};
use crate::shim::memory::ledger::PAGE_BYTES;
use crate::shim::memory::mapped_blocks::Origin;
use crate::shim::memory::window::{self, SLICES};
use crate::shim::memory::{self, arenas, density, manager};
use crate::shim::mimalloc::page::Page;

#[inline(always)]
pub fn allocate(size: usize, request: Request) -> *mut u8 {
    if matches!(request, Request::Zeroed)
        && start::is_running()
        && let Some((block, page)) = small::take_at_hand(size)
    {
        // SAFETY: it has just been handed out.
        return unsafe { small::clear(block, page) };
    }
    let block = from_own_heap(size, request);
    if block.is_null() { from_system(size, request, request.origin()) } else { block }
}

#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    if size > MOST_SMALL_BYTES {
        route_plain(size)
    } else if start::is_running() {
        allocate_small(size)
    } else if start::defers(size) {
        system::allocate_plain(size)
    } else {
        route_plain(size)
    }
}

/// Apart, so that the other ways save no registers.
#[inline(never)]
extern "C" fn allocate_small(size: usize) -> *mut u8 {
    small::take_at_hand(size).map_or_else(|| route_plain(size), |(block, _)| block)
}

#[inline(never)]
extern "C" fn route_plain(size: usize) -> *mut u8 {
    allocate(size, Request::Plain)
}

#[inline(always)]
pub(super) fn from_own_heap(size: usize, request: Request) -> *mut u8 {
    if start::serves(size) { ask_own_heap(size, request) } else { null_mut() }
}

#[inline(always)]
pub(super) fn ask_own_heap(size: usize, request: Request) -> *mut u8 {
    let alignment = request.alignment().unwrap_or(1);
    // Whoever asks for whole pages may protect or discard them, which a hugetlb page does not allow,
    // or supply them through a `userfaultfd`, which cannot cross a change of advice in one step.
    let needs_small_pages =
        alignment >= PAGE_BYTES && (memory::uses_pool() || density::has_own_paging());
    if !alignment.is_power_of_two() || alignment > spans::MOST_ALIGNMENT || needs_small_pages {
        null_mut()
    } else if size.max(alignment) <= MOST_SMALL_BYTES {
        start::mimalloc(size, request)
            .map_or(null_mut(), |mimalloc| small::allocate(mimalloc, size, request))
    } else if size < OWN_MAPPING_BYTES || memory::pool_serves(size) {
        match request {
            Request::Plain => spans::allocate_plain(size),
            _ => spans::allocate(size, alignment, 0, matches!(request, Request::Zeroed)),
        }
    } else {
        null_mut()
    }
}

#[inline(never)]
pub(super) fn from_system(size: usize, request: Request, origin: Origin) -> *mut u8 {
    window::refusal().inspect(|&reason| start::fall_back(reason));
    let from_system = || system::allocate(size, request, origin);
    if draining::has_begun() {
        return draining::allocate(size, from_system, || ask_own_heap(size, request));
    } else if size >= OWN_MAPPING_BYTES {
        manager::before_other_growth(size);
    }
    from_system()
}

/// # Safety
/// `block` is null or live, and is not used again.
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: a block's region tells whose it is.
    unsafe {
        match window::region_of(block) {
            Some(SLICES) => small::free(block, Page::of(block)),
            Some(arena) => spans::free(block, arena),
            None if block.is_null() => {}
            None => system::free(block),
        }
    }
}

/// # Safety
/// `block` is null or live.
#[inline(always)]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    // SAFETY: as for `free`.
    unsafe {
        // SQLite and Redis ask about every block.
        if gate::admits_block(FastPath::Plain, block) {
            return Page::of(block).block_size();
        }
        match window::region_of(block) {
            Some(SLICES) => Page::of(block).block_size(),
            Some(arena) => arenas::usable_size(arena, block),
            None => system::usable_size(block),
        }
    }
}
