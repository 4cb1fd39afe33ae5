//! The memory for mimalloc's pages.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, ACCOUNTS, WISHES};
use super::ledger::{MIB, Share, Use};
use super::lock::Wait;
use super::notes::{self, SliceRange};
use super::window::{self, SLICES};
use super::{observer, pools};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::mimalloc::{self};
use crate::shim::os::{populate, thread};

/// A smaller heap would mostly waste its one huge page.
const LEAST_FILLED: usize = MIB;

/// Call this as the shim takes over, with what is live in glibc's heap. A program that only reuses
/// a few blocks would waste a huge page.
pub fn prepare(live_bytes: usize) {
    WISHES.was_growing.store(live_bytes >= SLICE_BYTES, Relaxed);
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
    let begun = local.begun_classes.replace(local.begun_classes.get() | class);
    let has_filled_one = begun & class != 0 || accounts::is_crowded();
    let threads = ACCOUNTS.threads.get().max(1);
    let is_eager = WISHES.was_growing.load(Relaxed) && accounts::may_stake() && threads == 1;
    let slice = pools::with(SLICES, Wait::Briefly, |pool, kernel| {
        let ledger = &mut pool.spans.ledger;
        let share = if begun == 0 { Share::new(ledger) } else { Share(local.share.get()) };
        let is_full = is_eager || has_filled_one && ledger.totals().used >= LEAST_FILLED;
        // SAFETY: the ledger has just mapped the area's start, and this thread has its lock.
        let open_area =
            |area| unsafe { mimalloc::open_area(area, area - window::addresses(SLICES).start) };
        let expected = match is_full {
            _ if threads > 1 && !accounts::is_crowded() && share.is_minor(ledger) => Use::Minor,
            true => Use::Full,
            false => Use::Light,
        };
        let slice = ledger.take_slice(expected, kernel, open_area);
        let is_fresh = is_full && slice.as_ref().is_some_and(|slice| slice.is_zero);
        local.share.set(if is_fresh { share.after_fresh_slice(ledger, threads) } else { share }.0);
        pool.report_if_moved(SLICES);
        slice.map(|slice| (slice, expected == Use::Full))
    });
    let (slice, is_full) = slice??;
    if slice.enters_range && is_full {
        observer::tell(|it| (it.entered_range)(slice.start));
    }
    // A huge page would be resident too.
    let populate = || populate::for_writing(slice.start..slice.start + SLICE_BYTES);
    let is_populated = slice.absent > 0 && is_full && begun & class != 0 && populate();
    let is_absent = slice.absent == SLICE_BYTES && !is_populated;
    // SAFETY: it is a slice.
    unsafe { notes::note_taken(slice.start, is_absent) };
    Some((slice.start, slice.is_zero))
}

/// # Safety
/// `start` came from [`take`], and mimalloc has finished with the slice.
pub unsafe fn give(start: *mut u8) {
    // SAFETY: it is a slice.
    let holes = unsafe { notes::of_slice(start.addr()) }.forget_holes(start.addr());
    let given = pools::with(SLICES, Wait::Briefly, |pool, _| {
        pool.spans.ledger.note_holes(start.addr(), holes);
        pool.spans.ledger.give_slice(start.addr());
        pool.report_if_moved(SLICES);
    });
    if given.is_none() {
        // SAFETY: passed on to the caller.
        unsafe { pools::defer(SLICES, start) };
    }
}

/// Gives huge pages to as much as it can of the `bytes` that follow the range of `address`, which is
/// a slice's, and returns that part. It adds no more than `most_added`.
pub fn open_ahead(address: usize, bytes: usize, most_added: usize) -> Range<usize> {
    let open = |pool: &mut pools::Pool, kernel: &mut _| {
        let room = pool.room(false);
        pool.spans.ledger.open_ahead(address, bytes, room, most_added, kernel)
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
