//! Which arena serves a span, and the calls on it.
//!
//! A thread's seat stands for the arena that it would have on glibc. It takes the first that has the
//! fewest threads, and so an ended thread's, with its gaps. Seats share arenas, and the ledger counts
//! what passes between them as surplus.
//!
//! Long blocks share the first arena, where no other thread's gaps are out of their reach: filling
//! one takes far longer than any wait for the lock. A thread that keeps waiting there does not fill
//! them, and so turns to its own.
//!
//! Threads seldom peak together. So before its arena grows for a short block, a thread borrows what
//! another has idle, and stays with that lender until it finds it busy or spent.

use core::ops::Range;
use core::sync::atomic::AtomicU16;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{self, WISHES};
use super::kernel::Linux;
use super::ledger::spans::{self, NotLive, Shape, Source};
use super::ledger::{Handout, Order, RANGE_BYTES};
use super::lock::Wait;
use super::pools::{self, Pool};
use super::window::{self, ARENAS};
use super::{hugetlb, mapped_blocks};
use crate::shim::os::{sandbox, sys, thread};

const MOST_SEATS: usize = 7 * ARENAS;
const SHARED_FROM_BYTES: usize = 512 << 10;
/// A thread's contention rises by this when it finds the first arena busy, and else falls by one.
const CONTENTION_STEP: u16 = 16;
/// Opening another arena, and learning how dense it is, takes about as long as this many waits.
const MOST_CONTENTION: u16 = 40 * CONTENTION_STEP;
/// After asking every lender in vain, a thread places this much without asking.
const BORROWING_PAUSE_BYTES: usize = 256 << 10;

/// How many threads have each seat.
static HOLDERS: [AtomicU16; MOST_SEATS] = [const { AtomicU16::new(0) }; _];

/// glibc has eight arenas for each processor, and half as many serve here.
#[cold]
fn take_seat() {
    let is_first = HOLDERS[0].load(Relaxed) == 0;
    let cpus = if is_first { None } else { sandbox::unless_filtered(sys::allowed_cpus) };
    let cpus = cpus.unwrap_or(2).max(1) as usize;
    let index = join_least_held(&HOLDERS[..(8 * cpus).min(MOST_SEATS)]);
    // Each would claim pages of the pool for itself.
    let arenas = if hugetlb::is_in_use() { 1 } else { (4 * cpus).min(ARENAS) };
    let state = &thread::state().memory;
    state.arena.set((index % arenas) as u8);
    state.seat.set(index as u8 + 1);
    thread::watch_exit();
}

/// Adds one to the first of the least counts, and returns its index.
fn join_least_held(holders: &[AtomicU16]) -> usize {
    let counts = || holders.iter().enumerate().map(|(index, it)| (it.load(Relaxed), index, it));
    while let Some((count, index, least)) = counts().min_by_key(|it| it.0) {
        if least.compare_exchange(count, count.wrapping_add(1), Relaxed, Relaxed).is_ok() {
            return index;
        }
    }
    0
}

fn held_seat() -> Option<usize> {
    let state = &thread::state().memory;
    usize::from(state.seat.get()).checked_sub(1).filter(|_| !state.has_vacated.get())
}

/// Call this as a thread ends. Later destructors may still use its arena, and so lead here again.
pub fn vacate() {
    if let Some(holders) = held_seat().and_then(|index| HOLDERS.get(index)) {
        thread::state().memory.has_vacated.set(true);
        holders.fetch_sub(1, Relaxed);
    }
}

/// The parent's other threads are gone.
pub fn after_fork_in_child() {
    for (index, holders) in HOLDERS.iter().enumerate() {
        holders.store((held_seat() == Some(index)).into(), Relaxed);
    }
}

#[inline(always)]
fn shares_long_block() -> bool {
    let contention = &thread::state().memory.contention;
    let shares = contention.get() < MOST_CONTENTION;
    if shares && pools::is_busy(0) {
        contention.set(contention.get() + CONTENTION_STEP);
    } else if shares {
        contention.set(contention.get().saturating_sub(1));
    }
    shares
}

#[inline(always)]
fn order(pool: &Pool, arena: usize, is_zeroed: bool) -> Order {
    // The others have short or barely used blocks, which soon show how dense they are.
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
    let state = &thread::state().memory;
    if state.seat.get() == 0 {
        take_seat();
    }
    let (bytes, seat) = (spans::block_bytes(size, alignment), state.seat.get());
    let shape = Shape { bytes, alignment, room, seat };
    if let Some(lender) = state.lender.get().checked_sub(1)
        && let Some(handout) = borrow(lender.into(), shape, is_zeroed)
    {
        return Some(NewSpan(handout));
    }
    let is_shared = size >= SHARED_FROM_BYTES && shares_long_block();
    let first = if is_shared { 0 } else { state.arena.get().into() };
    // Kept apart, so that a reused block stays in registers.
    let (mut placed, mut source) = (None, Source::Any);
    let reused = pools::with(
        first,
        Wait::Briefly,
        #[inline(always)]
        |pool, kernel| {
            let reused = pool.spans.reuse(shape, is_zeroed);
            if reused.is_none() {
                source = source_at_home(pool, first, shape);
                placed = place(pool, first, shape, source, is_zeroed, kernel);
            }
            reused
        },
    );
    match reused.flatten() {
        Some(handout) => Some(NewSpan(handout)),
        None => placed.or_else(|| place_elsewhere(first, shape, source, is_zeroed)).map(NewSpan),
    }
}

#[inline(never)]
fn place(
    pool: &mut Pool,
    arena: usize,
    shape: Shape,
    source: Source,
    is_zeroed: bool,
    kernel: &mut Linux,
) -> Option<Handout> {
    if shape.bytes >= 2 * RANGE_BYTES {
        mapped_blocks::settle_stakes();
    }
    if shape.bytes >= SHARED_FROM_BYTES && pool.spans.ledger.density_for(shape.bytes).is_dense() {
        thread::state().memory.contention.set(0);
    }
    let order = order(pool, arena, is_zeroed);
    let handout = pool.spans.allocate(shape, source, order, WISHES.thresholds(), kernel);
    pool.report_if_moved(arena);
    handout
}

/// [`Source::Idle`] if the thread would rather borrow than have its arena grow.
#[inline(always)]
fn source_at_home(pool: &Pool, home: usize, shape: Shape) -> Source {
    let pause = &thread::state().memory.borrowing_pause;
    let would_borrow = pools::lenders(home).next().is_some()
        && pause.replace(pause.get().saturating_sub(shape.bytes)) == 0
        && shape.bytes < SHARED_FROM_BYTES
        && !pool.spans.ledger.density().is_sparse();
    if would_borrow { Source::Idle } else { Source::Any }
}

#[inline(always)]
fn reuse_or_place(
    arena: usize,
    wait: Wait,
    shape: Shape,
    source: Source,
    is_zeroed: bool,
) -> Option<Handout> {
    pools::with(arena, wait, |pool, kernel| {
        let reused = pool.spans.reuse(shape, is_zeroed);
        reused.or_else(|| place(pool, arena, shape, source, is_zeroed, kernel))
    })?
}

#[inline(never)]
fn borrow(lender: usize, shape: Shape, is_zeroed: bool) -> Option<Handout> {
    (shape.bytes < SHARED_FROM_BYTES).then_some(())?;
    // The background thread may lose its processor there, for long enough to grow a whole heap.
    let wait = if pools::is_tended(lender) { Wait::Briefly } else { Wait::Never };
    let handout = reuse_or_place(lender, wait, shape, Source::Loan, is_zeroed);
    thread::state().memory.lender.set(if handout.is_some() { lender as u8 + 1 } else { 0 });
    handout
}

/// `first` had nothing from that source. An arena may be full, or in the hands of a stopped thread.
#[cold]
fn place_elsewhere(first: usize, shape: Shape, tried: Source, is_zeroed: bool) -> Option<Handout> {
    let place_in = |arena| reuse_or_place(arena, Wait::Briefly, shape, Source::Any, is_zeroed);
    if tried == Source::Idle {
        let grow = || {
            thread::state().memory.borrowing_pause.set(BORROWING_PAUSE_BYTES);
            place_in(first)
        };
        let lent = pools::lenders(first).find_map(|lender| borrow(lender, shape, is_zeroed));
        if let Some(handout) = lent.or_else(grow) {
            return Some(handout);
        }
    }
    let others = (first + 1..first + ARENAS).map(|arena| arena % ARENAS);
    others.take_while(|_| window::refusal().is_none()).find_map(place_in)
}

/// # Safety
/// `block` lies in the arena, and is not used again.
#[inline(always)]
pub unsafe fn free(arena: usize, block: *mut u8, has_moved: bool) -> Result<(), NotLive> {
    match pools::with(
        arena,
        Wait::Briefly,
        #[inline(always)]
        |pool, kernel| pool.free_span(arena, block, kernel),
    ) {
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
    pools::with(arena, Wait::Briefly, |pool, _| pool.spans.is_mapped_at(block.addr()))
        .unwrap_or(true)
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
    pools::with(arena, Wait::Briefly, |pool, _| {
        pool.spans.ledger.note_written(&bytes, sys::page_size())
    });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_is_shared_only_while_all_are_taken() {
        let holders = [const { AtomicU16::new(0) }; 16];
        let join = |count| (0..count).map(|_| join_least_held(&holders)).collect::<Vec<_>>();
        assert_eq!(join(1), [0]);
        join(100).into_iter().for_each(|index| _ = holders[index].fetch_sub(1, Relaxed));
        assert_eq!(join(15), (1..16).collect::<Vec<_>>());
    }

    #[test]
    fn only_threads_that_are_still_there_hold_seats() {
        let counts = || [0, 1, 2].map(|index| HOLDERS[index].load(Relaxed));
        (0..9).for_each(|_| _ = join_least_held(&HOLDERS[..3]));
        thread::state().memory.seat.set(2);
        after_fork_in_child();
        assert_eq!(counts(), [0, 1, 0]);
        (0..5).for_each(|_| _ = join_least_held(&HOLDERS[..3]));
        vacate();
        vacate();
        assert_eq!(counts(), [2, 1, 2]);
        after_fork_in_child();
        assert_eq!(counts(), [0, 0, 0]);
    }
}
