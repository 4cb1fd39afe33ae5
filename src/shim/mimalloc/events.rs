//! Notice of each page that mimalloc takes from its arenas or puts back.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::api::Started;
use super::arenas::_mi_subproc_main;
use super::layout::*;
use super::page::Page;

const PROCESS_HEAP: usize = PROCESS_HEAP_LESS_MUTEX + size_of::<libc::pthread_mutex_t>();
const HEAP_PROFILERS: usize = HEAP_PROFILERS_LESS_MUTEX + size_of::<libc::pthread_mutex_t>();

/// Both run in the middle of mimalloc's work, so they must not allocate or free.
pub trait Listener {
    /// Nothing has been written to a new page's blocks yet.
    fn acquired(page: Page, bytes: usize);

    /// The slices become free just afterwards. A block that grows in place is released and acquired.
    fn released(page: Page, bytes: usize);
}

/// Fills one of mimalloc's slots for profilers. Its own function for that refuses in a build
/// without its sampler, which would slow the fast paths.
pub fn listen<L: Listener>(_: Started) {
    static PROFILER: [AtomicUsize; PROFILER_BYTES / 8] = [const { AtomicUsize::new(0) }; _];
    PROFILER[PROFILER_ON_PAGE / 8].store(on_page::<L> as *const () as usize, Relaxed);
    // SAFETY: mimalloc has started, so the process has a heap. It reads only that field of a
    // profiler that was never started.
    unsafe {
        let heap = AtomicUsize::from_ptr((_mi_subproc_main() + PROCESS_HEAP) as _).load(Acquire);
        AtomicUsize::from_ptr((heap + HEAP_PROFILERS) as _)
            .store(PROFILER.as_ptr() as usize, Release);
    }
}

extern "C" fn on_page<L: Listener>(
    _: usize,
    event: c_int,
    bytes: usize,
    _: usize,
    page: Page,
) -> bool {
    match event as usize {
        PAGE_ACQUIRED if page.is_in_arena() => {
            // SAFETY: mimalloc has yet to list the blocks of a new page.
            unsafe { align_blocks(page) };
            L::acquired(page, bytes);
        }
        PAGE_RELEASED if page.is_in_arena() => {
            L::released(page, bytes);
            if page.has_unlisted_blocks() {
                // SAFETY: the page is this thread's to free. mimalloc needs its whole length for that.
                unsafe { *page.field::<u16>(PAGE_RESERVED) = page.blocks_touched() as u16 };
            }
        }
        _ => {}
    }
    true
}

/// Starts blocks of whole kernel pages on a boundary. mimalloc shifts them to spread cache lines,
/// which wastes a block of each page, doubles the cost of alignment and pins a page more.
///
/// # Safety
/// The calling thread owns the page, and has not listed its blocks if it is a shared one.
unsafe fn align_blocks(page: Page) {
    let size = page.block_size();
    if let Some(count) = page.shared_bytes().and_then(|bytes| bytes.checked_div(size))
        && size.is_multiple_of(4096)
        && page.blocks_touched() == 0
        && page.half_word(PAGE_RESERVED) > 1
    {
        // SAFETY: passed on to the caller. That many blocks fit in the page's slices.
        unsafe {
            *page.field::<usize>(PAGE_START) = page.start();
            *page.field::<u16>(PAGE_RESERVED) = count as u16;
        }
    }
}
