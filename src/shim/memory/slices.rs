//! The memory for mimalloc's pages.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, ACCOUNTS};
use super::ledger::{MIB, RANGE_BYTES, Use};
use super::lock::Wait;
use super::notes::{self, SliceRange};
use super::window::{self, SLICES};
use super::{density, observer, pools};
use crate::shim::loader::glibc;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::mimalloc::{self};
use crate::shim::os::{sandbox, thread};

/// A smaller heap would mostly waste its one huge page.
const LEAST_FILLED: usize = MIB;

/// The heap was growing, and not just being reused, before mimalloc started.
static WAS_GROWING: AtomicBool = AtomicBool::new(false);

/// Call this just before mimalloc starts.
pub fn prepare(system_heap_bytes: usize) {
    let end = glibc::program_break();
    let heap = end.saturating_sub(system_heap_bytes.min(64 * RANGE_BYTES))..end;
    let is_filled = || density::of_span(heap, 8).touched >= LEAST_FILLED / 2;
    let was_growing =
        system_heap_bytes >= LEAST_FILLED / 2 && sandbox::unless_filtered(is_filled) == Some(true);
    WAS_GROWING.store(was_growing, Relaxed);
}

/// How the parent began says nothing about a child, and a server may have hundreds.
pub fn after_fork_in_child() {
    WAS_GROWING.store(false, Relaxed);
}

/// Returns a slice's address, and whether it is all zeros.
///
/// # Safety
/// mimalloc is asking.
pub unsafe fn take() -> Option<(usize, bool)> {
    let local = &thread::state().memory;
    // Without a heap, the thread is asking for memory to make one.
    let class = ThreadHeap::current()
        .map_or(0, |_| 1 << (mimalloc::size_class(local.wanted_size.get() as usize) % 64));
    let has_filled_one = local.begun_classes.replace(local.begun_classes.get() | class) & class
        != 0
        || accounts::is_crowded();
    let is_eager = WAS_GROWING.load(Relaxed) && ACCOUNTS.threads.get() <= 1;
    let slice = pools::with(SLICES, Wait::Briefly, |pool, kernel| {
        let ledger = &mut pool.spans.ledger;
        let is_full = is_eager || has_filled_one && ledger.totals().used >= LEAST_FILLED;
        // SAFETY: the ledger has just mapped the area's start, and this thread has its lock.
        let open_area =
            |area| unsafe { mimalloc::open_area(area, area - window::addresses(SLICES).start) };
        let slice =
            ledger.take_slice(if is_full { Use::Full } else { Use::Light }, kernel, open_area);
        pool.report_if_moved(SLICES);
        slice.map(|slice| (slice, is_full))
    });
    let (slice, is_full) = slice??;
    notes::count_as_unswept(slice.start);
    if slice.enters_range && is_full {
        observer::tell(|it| (it.entered_range)(slice.start));
    }
    if slice.is_untouched && is_full {
        observer::tell(|it| (it.took_untouched_slice)(slice.start..slice.start + SLICE_BYTES));
    }
    Some((slice.start, slice.is_zero))
}

/// # Safety
/// `start` came from [`take`], and mimalloc has finished with the slice.
pub unsafe fn give(start: *mut u8) {
    // SAFETY: it is a slice.
    let had_holes = unsafe { notes::of_slice(start.addr()) }.forget_holes(start.addr()) > 0;
    let given = pools::with(SLICES, Wait::Briefly, |pool, kernel| {
        pool.spans.ledger.give_slice(start.addr());
        // Filling the holes again would be growth that nothing saw.
        if had_holes {
            pool.spans.ledger.discard_slice(start.addr(), kernel);
        }
        pool.report_if_moved(SLICES);
    });
    if given.is_none() {
        // SAFETY: passed on to the caller.
        unsafe { pools::defer(SLICES, start) };
    }
}

/// Gives huge pages to as much as it can of the `bytes` that follow the range of `address`, which is
/// a slice's, and returns that part.
pub fn open_ahead(address: usize, bytes: usize) -> Range<usize> {
    let open = |pool: &mut pools::Pool, kernel: &mut _| {
        let room = pool.room();
        pool.spans.ledger.open_ahead(address, bytes, room, kernel)
    };
    pools::with(SLICES, Wait::Never, open).unwrap_or_default()
}

/// The bytes in live small blocks, in every thread.
pub fn live_bytes() -> usize {
    SliceRange::all()
        .flat_map(SliceRange::pages)
        .map(|page| page.blocks_in_use() * page.block_size())
        .sum()
}

/// Makes a forked child safe from the threads that it lost.
///
/// # Safety
/// The calling thread is the only one.
pub unsafe fn forget_other_threads() {
    // SAFETY: passed on to the caller.
    SliceRange::all()
        .flat_map(SliceRange::pages)
        .for_each(|page| unsafe { page.forget_other_threads() });
}
