//! How the heap's memory is backed: small pages, transparent huge pages or hugetlb pages.

mod auto;
mod chunks;
mod density;
mod hugetlb;
mod transparent;

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

pub use auto::note_mapped_block_ending;
use chunks::Kind;
use chunks::holds_hugetlb;
pub use transparent::{keep_small, note_process_switch};

use super::boost::fault_ahead;
use super::mimalloc::layout::CHUNK_BYTES;
use super::mimalloc::options;
use super::mimalloc::page::Page;
use super::{start, sys, window};
use crate::protocol::session::HeapState;
use crate::protocol::settings::HugePages;

/// The least that mimalloc reserves.
pub const FIRST_ARENA_BYTES: usize = 2 * CHUNK_BYTES;
const LARGEST_ARENA_BYTES: usize = 1 << 30;

static MODE: AtomicU8 = AtomicU8::new(HugePages::Auto as u8);

pub fn choose(mode: HugePages) {
    MODE.store(mode as u8, Relaxed);
}

fn mode() -> HugePages {
    HugePages::from_code(MODE.load(Relaxed)).unwrap_or(HugePages::Auto)
}

/// Call this just before mimalloc starts.
pub fn prepare() {
    transparent::probe_kernel();
    match mode() {
        HugePages::Never => options::prefer("allow_thp", 1),
        mode @ (HugePages::Hugetlb | HugePages::Hugetlb1G) => {
            hugetlb::choose_pool(mode);
            options::set("arena_eager_commit", 1);
        }
        HugePages::Auto => density::probe_filters(),
        HugePages::Always => {}
    }
    // Blocks big enough for these are glibc's, and moving pages would bypass the window.
    options::set("remap_threshold", 0);
    options::set("os_extend", 0);
    options::set("max_vabits", window::address_bits().into());
    size_next_arena();
}

/// Arenas double with the heap, so that it maps at most about twice what it uses. Hugetlb pages
/// are claimed as they are mapped, so those arenas stay small.
fn size_next_arena() {
    let doubling = window::mapped_bytes().clamp(FIRST_ARENA_BYTES, LARGEST_ARENA_BYTES)
        / CHUNK_BYTES
        * CHUNK_BYTES;
    let bytes = hugetlb::page_bytes_on_offer().map_or(doubling, |page| page.max(FIRST_ARENA_BYTES));
    options::prefer("arena_reserve", (bytes >> 10) as _);
}

/// Maps memory for mimalloc. If it can have no more, the system's heap takes over.
pub fn map(length: usize, protection: c_int, flags: c_int) -> sys::Result<usize> {
    if start::has_stood_aside() {
        return Err(libc::ENOMEM);
    }
    let mapped = if window::limits_allow(length) {
        map_and_advise(length, protection, flags).map_err(|_| HeapState::MemoryRefused)
    } else {
        Err(HeapState::AddressSpaceLimited)
    };
    mapped.map_err(|reason| {
        // mimalloc answers the refusal of a big arena by asking for a small one.
        if length <= 2 * FIRST_ARENA_BYTES {
            start::stand_aside(reason);
        }
        libc::ENOMEM
    })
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

/// Whether a block that glibc would map should come from the hugetlb pool instead.
pub fn pool_serves(size: usize) -> bool {
    hugetlb::has_room_for(size)
}

/// Follows the heap's growth.
///
/// # Safety
/// `block` is a live block of mimalloc's.
#[inline(always)]
pub unsafe fn note_block(block: *mut u8, is_zeroed: bool) {
    // SAFETY: passed on to the caller.
    let size = unsafe { Page::of(block) }.block_size();
    if chunks::may_be_new_ground(block as usize, size) {
        note_growth(block as usize, size, is_zeroed);
    }
}

#[cold]
#[inline(never)]
fn note_growth(block: usize, size: usize, is_zeroed: bool) {
    let Some(ground) = chunks::advance(block, size, is_zeroed) else { return };
    if mode() == HugePages::Auto {
        auto::note_growth(&ground);
    }
    let huge_page = transparent::page_bytes();
    if fault_ahead::is_enabled()
        && ground.kind == Kind::Small
        && ground.range.start.is_multiple_of(huge_page)
    {
        let chunk = ground.chunk();
        let is_advised = match mode() {
            HugePages::Auto => ground.advised_end() == chunk.end,
            HugePages::Never => false,
            _ => !holds_hugetlb(chunk.clone()),
        };
        let ahead = ground.range.end.next_multiple_of(huge_page)..chunk.end;
        fault_ahead::heap_grew(
            huge_page,
            (is_advised && transparent::are_available()).then_some(ahead),
        );
    }
}

/// Advises a block that glibc has mapped, whose first `old_size` bytes were there before.
pub fn note_mapped_block(block: Range<usize>, old_size: usize) {
    // Advice for less than the whole mapping would split it, and glibc could no longer remap it.
    let page = sys::page_size();
    let mapping = block.start & !(page - 1)..block.end.next_multiple_of(page);
    match mode() {
        HugePages::Never => keep_small(mapping),
        HugePages::Auto => auto::note_mapped_block(block.start, mapping, old_size),
        _ => _ = transparent::make_huge(mapping),
    }
}
