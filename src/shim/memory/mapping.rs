//! Mapping mimalloc's arenas, on small, transparent huge or hugetlb pages.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, BEFORE_START};
use super::mode::{is_automatic, mode};
use super::ranges::{self, HUGE, POOL, RANGE_BYTES};
use super::window::{self, FIRST_ARENA_BYTES};
use super::{advice, density, hugetlb, transparent};
use crate::protocol::session::HeapState;
use crate::protocol::settings::HugePages;
use crate::shim::loader::glibc;
use crate::shim::mimalloc::layout::{AREA_BYTES, CHUNK_BYTES, PAGE_RECORD_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::options;
use crate::shim::os::{sandbox, sys};

const LARGEST_ARENA_BYTES: usize = 1 << 30;

/// Under strict overcommit, mimalloc makes each page writable only when it takes it.
static COMMITS_ON_DEMAND: AtomicBool = AtomicBool::new(false);

/// Call this just before mimalloc starts.
pub fn prepare(system_heap_bytes: usize) {
    let end = glibc::program_break();
    let measure =
        || density::of_span(end.saturating_sub(system_heap_bytes.min(64 * RANGE_BYTES))..end, 8);
    if system_heap_bytes >= RANGE_BYTES / 4 {
        BEFORE_START.set(sandbox::unless_filtered(measure).map_or(0, |found| found.touched));
    }
    transparent::probe_kernel();
    match mode() {
        HugePages::Never => options::ALLOW_THP.prefer(1),
        mode @ (HugePages::Hugetlb | HugePages::Hugetlb1G) => {
            hugetlb::choose_pool(mode);
            options::ARENA_EAGER_COMMIT.set(1);
        }
        HugePages::Auto | HugePages::Always => {}
    }
    if !options::purging_is_users() {
        options::PURGE_DELAY.set(-1);
    }
    // A thread that inherits blocks adopts some of their pages, and then frees without atomics.
    options::PAGE_RECLAIM_ON_FREE.prefer(1);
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
    let mapping = address..address + length;
    if is_arena {
        // SAFETY: nobody has seen the mapping.
        let undo = |_: &c_int| _ = unsafe { unmap(address, length) };
        prepare_arena(mapping, pool_end, protection).inspect_err(undo)?;
        size_next_arena();
    } else {
        transparent::make_small(mapping);
    }
    Ok(address)
}

fn prepare_arena(arena: Range<usize>, pool_end: usize, protection: c_int) -> sys::Result<()> {
    ranges::cover(arena.clone())?;
    for (_, state) in ranges::overlapping(arena.start..pool_end) {
        state.set(POOL);
    }
    let ordinary = pool_end..arena.end;
    if is_automatic() {
        transparent::make_small(ordinary.clone());
    } else {
        advice::make_huge(ordinary);
    }
    for area in arena.clone().step_by(AREA_BYTES) {
        if protection != sys::READ_WRITE {
            COMMITS_ON_DEMAND.store(true, Relaxed);
            // The page records are read before mimalloc would commit them.
            let records = (AREA_BYTES / SLICE_BYTES * PAGE_RECORD_BYTES).min(arena.end - area);
            // SAFETY: this only allows more.
            unsafe { sys::protect(area, records, sys::READ_WRITE) }?;
        }
        if area >= pool_end {
            // A heap that is growing already will fill its first range.
            let starts_huge = window::mapped_bytes() <= arena.len()
                && (mode(), protection, area) == (HugePages::Auto, sys::READ_WRITE, arena.start)
                && accounts::budget().has_grown_before_start()
                && transparent::can_advise()
                && transparent::make_huge(arena.clone());
            // Parts of a mapping can merge again only if it was written to before it was split.
            // SAFETY: the first record is writable, belongs to no page, and stays zero.
            unsafe { (area as *mut u8).write_volatile(0) };
            if starts_huge {
                advice::make_huge(area..area + RANGE_BYTES);
                transparent::make_small(area + RANGE_BYTES..arena.end);
            }
        }
        // The first range of each area holds mimalloc's records.
        let rest = (area + RANGE_BYTES).max(pool_end)
            ..(area + AREA_BYTES).min(arena.end & !(RANGE_BYTES - 1));
        if !rest.is_empty() {
            advice::mark_empty(rest);
        }
    }
    Ok(())
}

pub fn is_committed_eagerly() -> bool {
    !COMMITS_ON_DEMAND.load(Relaxed)
}

/// Makes whole ranges writable, as the kernel gives a huge page only then.
pub fn commit(span: Range<usize>) -> sys::Result<()> {
    if is_committed_eagerly() {
        return Ok(());
    }
    // SAFETY: this only allows more, in ranges where no block is live yet.
    unsafe { sys::protect(span.start, span.len(), sys::READ_WRITE) }
}

/// # Safety
/// mimalloc mapped the range and has finished with it.
pub unsafe fn unmap(address: usize, length: usize) -> sys::Result<()> {
    for (_, state) in ranges::overlapping(address..address + length) {
        advice::set_proof(state, 0, 0);
        state.clear(u8::MAX);
    }
    // SAFETY: passed on to the caller.
    unsafe { window::vacate(address, length) }
}

/// Whether all of the memory at this address is resident anyway.
pub fn is_on_huge_pages(address: usize) -> bool {
    ranges::at(address).is_some_and(|state| state.flags() & (HUGE | POOL) != 0)
}

/// Gives part of the heap back to the kernel. On success it reads as zeros.
///
/// # Safety
/// Nothing needs the contents.
pub unsafe fn discard(part: Range<usize>) -> sys::Result<()> {
    // The kernel reports success for a part of a hugetlb page, and leaves it as it was.
    if ranges::overlapping(part.clone()).any(|(_, state)| state.flags() & POOL != 0) {
        return Err(libc::EPERM);
    }
    advice::split(part.clone());
    // SAFETY: passed on to the caller.
    unsafe { sys::discard(part.start, part.len()) }
}
