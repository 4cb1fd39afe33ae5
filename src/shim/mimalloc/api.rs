//! mimalloc, behind an interface that cannot be used before it has started.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use libmimalloc_sys as mi;

use super::page::allocate_in;
pub use super::size_classes::size_class;
use super::thread_heap::ThreadHeap;
use super::{adapter, options, starting_memory};

unsafe extern "C" {
    fn mi_stats_print(unused: usize);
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
    options::leave_memory_to_shim();
    starting_memory::provide(|memory| {
        prepare(memory);
        // SAFETY: it may be called in any thread, and reaches the system only through our hooks.
        unsafe { adapter::mishim_mi_start() }
    })?;
    STARTED.store(true, Release);
    started()
}

/// Makes an area fit to hold pages, and returns the length of the records at its start.
///
/// # Safety
/// mimalloc is asking for a slice. The area's first 2 MiB are mapped and zero, it follows
/// `length_before` bytes of earlier ones, and no other thread is opening one.
pub unsafe fn open_area(area: usize, length_before: usize) -> Option<usize> {
    // SAFETY: passed on to the caller.
    Some(unsafe { adapter::mishim_mi_open_area(area, length_before) }).filter(|&bytes| bytes != 0)
}

/// Lets a thread whose local storage is all zeros call into mimalloc, though not to allocate or free.
///
/// # Safety
/// The calling thread is such a one.
pub unsafe fn begin_bare_thread() {
    // SAFETY: passed on to the caller.
    unsafe { adapter::mishim_mi_begin_bare_thread() }
}

impl Started {
    /// Returns null if there is no memory, and leaves `errno` alone. A block is aligned
    /// to every power of two that divides its size.
    ///
    /// # Safety
    /// No other thread is using the calling thread's heap. `size` is at most 4 KiB.
    #[inline(always)]
    pub unsafe fn allocate(self, size: usize) -> *mut u8 {
        // SAFETY: it has started, and the rest is passed on to the caller.
        unsafe { allocate_in(ThreadHeap::current_address(), size) }
    }

    pub fn end_thread(self) {
        // SAFETY: it has started, and it still serves a thread that has ended.
        unsafe { mi::mi_thread_done() }
    }

    /// Gives back the slices that held the records of threads which have ended. Returns false if
    /// another thread is using the records.
    ///
    /// # Safety
    /// No other thread is using the calling thread's heap, whose statistics change.
    pub unsafe fn free_unused_records(self) -> bool {
        // SAFETY: it has started, and the rest is passed on to the caller.
        unsafe { adapter::mishim_mi_free_unused_records() }
    }

    /// Does what mimalloc's own destructor would for `MIMALLOC_SHOW_STATS`.
    pub fn show_statistics_if_asked(self) {
        if options::ask_for_statistics() {
            // SAFETY: it has started, and null stands for standard error.
            unsafe { mi_stats_print(0) }
        }
    }
}
