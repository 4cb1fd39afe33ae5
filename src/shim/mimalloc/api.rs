//! mimalloc, behind an interface that cannot be used before it has started.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use libmimalloc_sys as mi;

use super::options;
use super::page::Page;
use super::starting_memory;

unsafe extern "C" {
    // After the public `mi_process_init` alone, mimalloc never gives memory back.
    fn _mi_auto_process_init();

    fn mi_stats_print(unused: usize);

    #[link_name = "_mi_bin"]
    pub safe fn size_class(block_size: usize) -> usize;
}

static STARTED: AtomicBool = AtomicBool::new(false);

/// Exists only once mimalloc has started.
#[derive(Clone, Copy)]
pub struct Started(());

#[inline(always)]
pub fn started() -> Option<Started> {
    STARTED.load(Acquire).then_some(Started(()))
}

/// Starts mimalloc, unless the kernel refuses it the memory for that. One thread calls this, once.
/// `prepare` gets that memory before it is touched.
pub fn start(prepare: impl FnOnce(Range<usize>)) -> Option<Started> {
    starting_memory::provide(|memory| {
        prepare(memory);
        // SAFETY: it may be called in any thread, and reaches the system only through our hooks.
        unsafe { _mi_auto_process_init() }
    })?;
    STARTED.store(true, Release);
    started()
}

impl Started {
    /// Each of these returns null if there is no memory, and leaves `errno` alone.
    #[inline(always)]
    pub fn allocate(self, size: usize) -> *mut u8 {
        // SAFETY: it has started.
        unsafe { mi::mi_malloc(size.max(16)) }.cast()
    }

    #[inline(always)]
    pub fn allocate_zeroed(self, size: usize) -> *mut u8 {
        // SAFETY: it has started.
        unsafe { mi::mi_zalloc(size.max(16)) }.cast()
    }

    pub fn allocate_aligned(self, size: usize, alignment: usize) -> *mut u8 {
        // SAFETY: it has started, and it refuses a bad alignment.
        unsafe { mi::mi_malloc_aligned(size.max(16), alignment.max(16)) }.cast()
    }

    /// The usable size of a block for this request.
    pub fn block_size_for(self, size: usize) -> usize {
        // SAFETY: it has started.
        unsafe { mi::mi_good_size(size) }
    }

    pub fn end_thread(self) {
        // SAFETY: it has started, and it still serves a thread that has ended.
        unsafe { mi::mi_thread_done() }
    }

    /// Does what mimalloc's own destructor would for `MIMALLOC_SHOW_STATS`.
    pub fn show_statistics_if_asked(self) {
        if options::ask_for_statistics() {
            // SAFETY: it has started, and null stands for standard error.
            unsafe { mi_stats_print(0) }
        }
    }
}

/// # Safety
/// `block` is a live block of mimalloc's, and is not used again.
#[inline(always)]
pub unsafe fn free(block: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { mi::mi_free(block.cast()) }
}

/// # Safety
/// `block` is a live block of mimalloc's, in `page`.
#[inline(always)]
pub unsafe fn usable_size(block: *mut u8, page: Page) -> usize {
    if page.holds_whole_blocks() {
        page.block_size()
    } else {
        // SAFETY: passed on to the caller.
        unsafe { mi::mi_usable_size(block.cast()) }
    }
}
