//! Which arena serves a span, and the calls on it.
//!
//! Threads are dealt arenas in turn, as on glibc. Long blocks all share the first, where no other
//! thread's gaps are out of their reach: filling one takes far longer than any wait for the lock.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, WISHES};
use super::kernel::Linux;
use super::ledger::spans::{self, NotLive, Shape};
use super::ledger::{Handout, Order, RANGE_BYTES};
use super::lock::Wait;
use super::pools::{self, Pool};
use super::window::{self, ARENAS};
use super::{hugetlb, mapped_blocks};
use crate::shim::os::{sandbox, sys, thread};

const SHARED_FROM_BYTES: usize = 512 << 10;

static THREADS: AtomicUsize = AtomicUsize::new(0);

#[cold]
fn deal() -> usize {
    let number = THREADS.fetch_add(1, Relaxed);
    let cpus = || sandbox::unless_filtered(sys::allowed_cpus).unwrap_or(2) as usize;
    // Each would claim pages of the pool for itself.
    if number == 0 || hugetlb::is_in_use() { 0 } else { number % (4 * cpus()).clamp(1, ARENAS) }
}

#[inline(always)]
fn arena_for(bytes: usize) -> usize {
    let own = &thread::state().memory.arena;
    if bytes >= SHARED_FROM_BYTES {
        return 0;
    } else if own.get() == 0 {
        own.set(deal() as u8 + 1);
    }
    usize::from(own.get() - 1)
}

#[inline(always)]
fn order(pool: &Pool, arena: usize, is_zeroed: bool) -> Order {
    // The others have only short blocks, which soon show how dense they are.
    let room = pool.room(arena == 0);
    Order { is_zeroed, thread: (thread::pointer() >> 8) as u32, room }
}

/// A block whose contents are not ready yet.
pub struct NewSpan(Handout);

impl NewSpan {
    #[inline(always)]
    pub fn finish(self) -> *mut u8 {
        // SAFETY: it goes to a handout, which uses no region.
        self.0.finish(&mut unsafe { Linux::of_region(0) }) as *mut u8
    }
}

/// `alignment` is a power of two.
#[inline(always)]
pub fn allocate(size: usize, alignment: usize, room: usize, is_zeroed: bool) -> Option<NewSpan> {
    let (shape, first) =
        (Shape { bytes: spans::block_bytes(size, alignment), alignment, room }, arena_for(size));
    if size >= 2 * RANGE_BYTES {
        mapped_blocks::settle_stakes();
    }
    // An arena may be full, or in the hands of a stopped thread.
    for arena in (first..first + ARENAS).map(|arena| arena % ARENAS) {
        let allocate = |pool: &mut Pool, kernel: &mut Linux| {
            if let Some(handout) = pool.spans.reuse(shape, is_zeroed) {
                return Some(handout);
            }
            let order = order(pool, arena, is_zeroed);
            let handout = pool.spans.allocate(shape, order, WISHES.thresholds(), kernel);
            pool.report_if_moved(arena);
            handout
        };
        if let Some(handout) = pools::with(arena, Wait::Briefly, allocate).flatten() {
            return Some(NewSpan(handout));
        }
        window::refusal().is_none().then_some(())?;
    }
    None
}

/// # Safety
/// `block` lies in the arena, and is not used again.
#[inline(always)]
pub unsafe fn free(arena: usize, block: *mut u8, has_moved: bool) -> Result<(), NotLive> {
    let free = |pool: &mut Pool, kernel: &mut Linux| {
        let unmapped = pool.free_span(block, kernel);
        pool.report_if_moved(arena);
        unmapped
    };
    match pools::with(arena, Wait::Briefly, free) {
        // glibc would have remapped it, which raises no threshold.
        Some(unmapped) if has_moved => _ = unmapped?,
        Some(unmapped) => WISHES.largest_mapped.raise_to(unmapped?),
        // SAFETY: passed on to the caller.
        None => unsafe { pools::defer(arena, block) },
    }
    Ok(())
}

/// Whether glibc would have given the block a mapping of its own, or that cannot be found out.
pub fn is_mapped(arena: usize, block: *mut u8) -> bool {
    pools::with(arena, Wait::Briefly, |pool, _| pool.spans.is_mapped(block.addr())).unwrap_or(true)
}

/// Call this before reading all of `source`, in a live block of the arena.
pub fn before_copy(arena: usize, source: Range<usize>) {
    if source.len() <= accounts::budget().most_populated() {
        pools::with(arena, Wait::Briefly, |pool, kernel| {
            pool.spans.ledger.before_copy(&source, kernel);
            pool.report_if_moved(arena);
        });
    }
}

/// `bytes` are in a live block of the arena.
pub fn note_written(arena: usize, bytes: Range<usize>) {
    let pages = bytes.start & !(sys::page_size() - 1)..bytes.end.next_multiple_of(sys::page_size());
    pools::with(arena, Wait::Briefly, |pool, _| pool.spans.ledger.note_written(&pages));
}

/// Resizes a block where it is, if there is room.
///
/// # Safety
/// `block` is live, in the arena, and needed only up to `size`.
pub unsafe fn resize(arena: usize, block: *mut u8, size: usize) -> Option<NewSpan> {
    let resize = |pool: &mut Pool, kernel: &mut Linux| {
        let (bytes, order) = (spans::block_bytes(size, 1), order(pool, arena, false));
        let handout = pool.spans.resize(block.addr(), bytes, order, WISHES.thresholds(), kernel);
        pool.report_if_moved(arena);
        handout
    };
    pools::with(arena, Wait::Briefly, resize).flatten().map(NewSpan)
}

/// # Safety
/// `block` is live, and in the arena.
#[inline(always)]
pub unsafe fn usable_size(arena: usize, block: *mut u8) -> usize {
    // SAFETY: passed on to the caller.
    unsafe { spans::size_of_block(&window::addresses(arena), block.addr()) }
}
