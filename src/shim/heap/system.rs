//! Calls to the system allocator, which stays in service beside mimalloc.

use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::request::Request;
use super::{contents, start};
use crate::shim::loader::{glibc, hooks, next_allocator as next};
use crate::shim::memory::accounts::WISHES;
use crate::shim::memory::mapped_blocks::{self, ALIGNMENT, Origin};
use crate::shim::memory::{discard, strays, system_heap, window};
use crate::shim::os::sys;

/// From this size glibc always gives a block a mapping of its own, which cannot be bettered: it
/// grows without copying, goes back at once, and is refused if the kernel could not honour it.
pub const OWN_MAPPING_BYTES: usize = 32 << 20;
/// By default it gives none to a block under this size.
const LEAST_MAPPED_BYTES: usize = 128 << 10;
/// glibc would start such a block 16 bytes into a page. On AMD's Zen 3, `read` then takes several
/// times as long to fill it.
const CACHE_LINE: usize = 64;

#[inline(always)]
pub fn allocate(size: usize, request: Request, origin: Origin) -> *mut u8 {
    if size >= LEAST_MAPPED_BYTES && start::is_running() {
        attach_arena();
    }
    if size >= OWN_MAPPING_BYTES
        && !matches!(origin, Origin::Resized { .. })
        && let Some(block) = allocate_large(size, request)
    {
        system_heap::keep_small_if_asked(block, size);
        return block;
    }
    // With all other addresses taken, the kernel can put a block in a gap of the window. It would
    // pass for mimalloc's, so it is quarantined there: never used and never freed.
    let mut block = allocate_anywhere(size, request);
    while window::contains(block) {
        block = allocate_anywhere(size, request);
    }
    if size >= OWN_MAPPING_BYTES {
        // SAFETY: the system allocator has just returned it.
        unsafe { advise(block, size, origin) };
    }
    system_heap::keep_small_if_asked(block, size);
    block
}

#[inline(never)]
pub extern "C" fn allocate_plain(size: usize) -> *mut u8 {
    allocate(size, Request::Plain, Origin::Uninitialised)
}

/// glibc makes a thread's arena as long as its first request. A block of up to 64 MiB would then lie
/// there and not in a mapping, and stay resident once freed. Without the shim, a small one comes first.
#[cold]
fn attach_arena() {
    if let Some(free) = next::FREE.next().filter(|_| !next::is_interposed()) {
        let errno = sys::errno().get();
        // SAFETY: the block is glibc's, or null.
        unsafe { free(allocate_anywhere(1, Request::Plain).cast()) };
        sys::errno().set(errno);
    }
}

/// After a dense block, the next is the one that was kept, or is aligned to a huge page.
/// Any other starts at a cache line.
#[cold]
fn allocate_large(size: usize, request: Request) -> Option<*mut u8> {
    let alignment = request.alignment().or(matches!(request, Request::Plain).then_some(16))?;
    let can_align = alignment.is_power_of_two() && (8..=ALIGNMENT).contains(&alignment);
    (can_align && start::is_running() && !next::is_interposed() && window::is_unlimited())
        .then_some(())?;
    // SAFETY: the kept block is the system allocator's.
    mapped_blocks::reuse(size, request.origin(), |block| unsafe { usable_size(block) }).or_else(
        || {
            let rounded = size.checked_next_multiple_of(ALIGNMENT)?;
            let errno = sys::errno().get();
            let block = match mapped_blocks::expects_dense() {
                true => allocate_anywhere(rounded, Request::Memalign(ALIGNMENT)),
                false if matches!(request, Request::Plain) => allocate_at_cache_line(size),
                false => return None,
            };
            sys::errno().set(errno);
            // SAFETY: the system allocator has just returned it.
            unsafe { advise(block, size, request.origin()) };
            // One in the window is quarantined.
            (!block.is_null() && !window::contains(block)).then_some(block)
        },
    )
}

/// Only where the block gets a mapping of its own. In glibc's heap, which a program can ask for, the
/// scraps on either side of an aligned block would keep it from being reused or trimmed.
fn allocate_at_cache_line(size: usize) -> *mut u8 {
    static IS_IN_HEAP: AtomicBool = AtomicBool::new(false);
    if IS_IN_HEAP.load(Relaxed) || WISHES.mapping_threshold.get() > size {
        return allocate_anywhere(size, Request::Plain);
    }
    let block = allocate_anywhere(size, Request::Memalign(CACHE_LINE));
    // SAFETY: glibc has just returned it.
    IS_IN_HEAP
        .store(!block.is_null() && unsafe { glibc::own_mapping_start(block) }.is_none(), Relaxed);
    block
}

#[inline(always)]
fn allocate_anywhere(size: usize, request: Request) -> *mut u8 {
    // SAFETY: these functions accept any size and alignment.
    let block = unsafe {
        match request {
            Request::Plain => next::MALLOC.next().map(|malloc| malloc(size)),
            Request::Zeroed => next::CALLOC.next().map(|calloc| calloc(1, size)),
            Request::Memalign(alignment) => {
                next::MEMALIGN.next().map(|memalign| memalign(alignment, size))
            }
            Request::AlignedAlloc(alignment) => {
                next::ALIGNED_ALLOC.next().map(|aligned| aligned(alignment, size))
            }
            Request::PosixMemalign(alignment) => next::POSIX_MEMALIGN.next().map(|aligned| {
                let mut block = null_mut();
                if aligned(&mut block, alignment, size) == 0 { block } else { null_mut() }
            }),
        }
    };
    block.unwrap_or_else(out_of_memory)
}

/// # Safety
/// As for `realloc`, with a block of the system allocator's.
pub unsafe fn reallocate(block: *mut u8, size: usize) -> *mut u8 {
    let Some(realloc) = next::REALLOC.next() else { return out_of_memory() };
    let is_large = size >= OWN_MAPPING_BYTES && start::is_running() && !next::is_interposed();
    // SAFETY: passed on to the caller.
    if strays::are_too_many() && (!next::is_measurable() || size > unsafe { usable_size(block) }) {
        return out_of_memory();
    }
    if hooks::miss_glibc() && next::is_measurable() {
        // SAFETY: passed on to the caller.
        return unsafe { resize_in_sight(block, size) };
    }
    strays::forget(block);
    let errno = sys::errno().get();
    // SAFETY: passed on to the caller. The block is measured while it is live.
    let resized = unsafe {
        let length = if is_large { usable_size(block) } else { 0 };
        let resize = |can_remap| match can_remap || size <= usable_size(block) {
            true => realloc(block, size),
            false => grow_by_copying(block, size),
        };
        let (resized, is_advised) =
            mapped_blocks::resize(block, size, |block| usable_size(block), resize);
        if is_large && !is_advised {
            advise(resized, size, Origin::Resized { contents: resized, length });
        }
        resized
    };
    if !resized.is_null() {
        // glibc may have failed to remap a block that our advice had split.
        sys::errno().set(errno);
    }
    system_heap::keep_small_if_asked(resized, size);
    if resized.is_null() && window::contains(block) {
        window::admit_stray(block);
    }
    // SAFETY: the system allocator has just returned it.
    if window::contains(resized) { unsafe { copy_out_of_window(resized, size) } } else { resized }
}

/// glibc might move the pages without a hook hearing of it.
///
/// # Safety
/// As for [`reallocate`].
#[cold]
unsafe fn resize_in_sight(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the copy fits both blocks.
    unsafe {
        let old_size = usable_size(block);
        if size <= old_size {
            discard::announce(block.addr() + size..block.addr() + old_size);
            return block;
        }
        // With room to grow, so that the copying stays linear.
        let moved =
            allocate(size.max(old_size + old_size / 4), Request::Plain, Origin::Uninitialised);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, old_size);
            free(block);
        }
        moved
    }
}

/// Takes hardly more memory than remapping would.
///
/// # Safety
/// `block` is a live block of glibc's, and shorter than `size`.
#[cold]
unsafe fn grow_by_copying(block: *mut u8, size: usize) -> *mut u8 {
    let grown = allocate_anywhere(size, Request::Zeroed);
    if let Some(free) = next::FREE.next().filter(|_| !grown.is_null()) {
        // SAFETY: the copy fits both blocks.
        unsafe {
            contents::move_onto_zeros(block, grown, usable_size(block));
            free(block);
        }
    }
    grown
}

/// The old block is gone, so this cannot fail. The one in the window is quarantined; see [`allocate`].
///
/// # Safety
/// `block` is a live block of the system allocator's, of that size.
#[cold]
unsafe fn copy_out_of_window(block: *mut u8, size: usize) -> *mut u8 {
    let errno = sys::errno().get();
    let copy = allocate(size, Request::Plain, Origin::Uninitialised);
    sys::errno().set(errno);
    if copy.is_null() {
        window::admit_stray(block);
        return block;
    }
    // SAFETY: both blocks are that long.
    unsafe { copy.copy_from_nonoverlapping(block, size) };
    copy
}

/// # Safety
/// `block` is a live block of the system allocator's, and is not used again.
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut u8) {
    let is_ordinary = !strays::have_existed()
        && !mapped_blocks::may_have_entry(block.addr())
        && !hooks::miss_glibc()
        && !hooks::have_replaced_free();
    // SAFETY: passed on to the caller.
    unsafe {
        match next::FREE.next_if_known().filter(|_| is_ordinary) {
            Some(free) => free(block),
            None => forget_and_free(block),
        }
    }
}

/// # Safety
/// As for [`free`], which needs no stack frame while this stays apart.
#[inline(never)]
unsafe extern "C" fn forget_and_free(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe {
        if hooks::release_elsewhere(block, None).is_some() {
            return;
        }
        strays::forget(block);
        if hooks::miss_glibc() && next::is_measurable() {
            discard::announce(block.addr()..block.addr() + usable_size(block));
        }
        if !mapped_blocks::forget(block, |block| usable_size(block))
            && let Some(free) = next::FREE.next()
        {
            free(block)
        }
    }
}

/// # Safety
/// `block` is null or a live block of the system allocator's.
#[inline(always)]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    // SAFETY: passed on to the caller.
    next::USABLE_SIZE.next().map_or(0, |usable_size| unsafe { usable_size(block) })
}

/// Offers huge pages to a block that has a mapping of its own.
///
/// # Safety
/// `block` is null or live.
#[cold]
unsafe fn advise(block: *mut u8, size: usize, origin: Origin) {
    let is_mapped = !block.is_null() && !window::contains(block);
    if is_mapped && start::is_running() && !next::is_interposed() {
        // SAFETY: a live block outside the window is the system allocator's.
        unsafe { mapped_blocks::advise(block, size, usable_size(block), origin) };
    }
}

#[cold]
pub fn out_of_memory() -> *mut u8 {
    sys::errno().set(libc::ENOMEM);
    null_mut()
}
