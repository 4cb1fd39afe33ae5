//! Which arena serves a span, and the calls on it.
//!
//! As on glibc, a thread takes over an ended thread's arena with its gaps, or else is dealt the next
//! in turn. Long blocks share the first, where no other thread's gaps are out of their reach: filling
//! one takes far longer than any wait for the lock. A thread that keeps waiting there does not fill
//! them, and so turns to its own.
//!
//! Threads seldom peak together. So before its arena grows, a thread borrows what another has idle,
//! and stays with that lender until it finds it busy or spent.

use core::iter;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::accounts::{self, WISHES};
use super::kernel::Linux;
use super::ledger::spans::{self, NotLive, Shape, Source};
use super::ledger::{Handout, Order, RANGE_BYTES};
use super::lock::Wait;
use super::pools::{self, Pool};
use super::window::{self, ARENAS};
use super::{hugetlb, mapped_blocks};
use crate::shim::os::{sandbox, sys, thread};

const SHARED_FROM_BYTES: usize = 512 << 10;
/// A thread's contention rises by this when it finds the first arena busy, and else falls by one.
const CONTENTION_STEP: u8 = 16;
const MOST_CONTENTION: u8 = 8 * CONTENTION_STEP;

struct Dealer {
    dealt: AtomicUsize,
    /// A stack of the last eight that ended threads left. Each byte is one more than an arena's number.
    vacated: AtomicU64,
}

static DEALER: Dealer = Dealer { dealt: AtomicUsize::new(0), vacated: AtomicU64::new(0) };

#[cold]
fn join_arena() {
    let pop = |stack: u64| (stack != 0).then_some(stack >> 8);
    let vacated = DEALER.vacated.fetch_update(Relaxed, Relaxed, pop);
    thread::state().memory.arena.set(vacated.map_or_else(|_| deal() as u8 + 1, |it| it as u8));
    thread::watch_exit();
}

/// Call this as a thread ends. Later destructors may still use its arena, and so lead here again.
pub fn vacate() {
    let state = &thread::state().memory;
    let own = u64::from(state.arena.get());
    if own != 0 && !state.has_vacated.replace(true) {
        let _ = DEALER.vacated.fetch_update(Relaxed, Relaxed, |stack| Some(stack << 8 | own));
    }
}

fn deal() -> usize {
    let number = DEALER.dealt.fetch_add(1, Relaxed);
    let cpus = || sandbox::unless_filtered(sys::allowed_cpus).unwrap_or(2) as usize;
    // Each would claim pages of the pool for itself.
    if number == 0 || hugetlb::is_in_use() { 0 } else { number % (4 * cpus()).clamp(1, ARENAS) }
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

/// The arena that would grow for a block, and the one to ask first.
#[inline(always)]
fn arenas_for(bytes: usize) -> (usize, usize) {
    let state = &thread::state().memory;
    if bytes >= SHARED_FROM_BYTES && shares_long_block() {
        return (0, 0);
    } else if state.arena.get() == 0 {
        join_arena();
    }
    let home = usize::from(state.arena.get() - 1);
    match usize::from(state.lender.get()).checked_sub(1) {
        Some(lender) if !pools::is_busy(lender) => return (home, lender),
        Some(_) => state.lender.set(0),
        None => {}
    }
    (home, home)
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
    let shape = Shape { bytes: spans::block_bytes(size, alignment), alignment, room };
    let (home, first) = arenas_for(size);
    // Kept apart, so that a reused block stays in registers.
    let mut placed = None;
    let reused = pools::with(
        first,
        Wait::Briefly,
        #[inline(always)]
        |pool, kernel| {
            let reused = pool.spans.reuse(shape, is_zeroed);
            if reused.is_none() {
                let source = first_source(pool, home, first);
                placed = place(pool, first, shape, source, is_zeroed, kernel);
            }
            reused
        },
    );
    match reused.flatten() {
        Some(handout) => Some(NewSpan(handout)),
        None => placed.or_else(|| place_elsewhere(home, first, shape, is_zeroed)).map(NewSpan),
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

#[inline(always)]
fn first_source(pool: &Pool, home: usize, first: usize) -> Source {
    if first != home {
        Source::Loan
    } else if pools::lenders(home).next().is_none() || pool.spans.ledger.density().is_sparse() {
        Source::Any
    } else {
        Source::Idle
    }
}

/// Looks for idle memory at home and with lenders, and then grows the first arena that can. One may
/// be full, or in the hands of a stopped thread.
#[cold]
fn place_elsewhere(home: usize, first: usize, shape: Shape, is_zeroed: bool) -> Option<Handout> {
    let place_in = |arena: usize, source| {
        let wait = if source == Source::Any { Wait::Briefly } else { Wait::Never };
        let handout = pools::with(arena, wait, |pool, kernel| {
            let reused = pool.spans.reuse(shape, is_zeroed);
            reused.or_else(|| place(pool, arena, shape, source, is_zeroed, kernel))
        })?;
        let is_lent = handout.is_some() && source == Source::Loan;
        thread::state().memory.lender.set(if is_lent { arena as u8 + 1 } else { 0 });
        handout
    };
    let others = (home + 1..home + ARENAS).take_while(|_| window::refusal().is_none());
    let places = (first != home).then_some((home, Source::Idle)).into_iter();
    places
        .chain(pools::lenders(home).filter(|&it| it != first).map(|it| (it, Source::Loan)))
        .chain(iter::once(home).chain(others).map(|it| (it % ARENAS, Source::Any)))
        .find_map(|(arena, source)| place_in(arena, source))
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
