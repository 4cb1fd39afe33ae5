//! The late start: the system allocator serves a process until it has allocated enough for mimalloc
//! to pay off, and again after a fallback.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use super::request::{MOST_SMALL_BYTES, Request};
use super::{gate, usage};
use crate::protocol::session::HeapState;
use crate::shim::memory::{self, kept_block, slices, window};
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::mimalloc::{self, Started, options};
use crate::shim::os::{futex, sys};
use crate::shim::session::record;

/// Until the settings are read, or for good.
const SYSTEM: u8 = 0;
const WAITING: u8 = 1;
const RUNNING: u8 = 2;

const NOT_BUSY: u8 = 0;
const STARTING: u8 = 1;
const HELD_OFF: u8 = 2;

/// What the system allocator still serves to small calls of `calloc`, once a long block has ended the wait.
const ZEROED_BYTES_AFTER_LONG: u64 = 16 << 10;
/// Forks raise what is left of the delay to at most this many times the delay.
const MOST_DELAYS: u64 = 16;

static PHASE: AtomicU8 = AtomicU8::new(SYSTEM);
static DELAY_BYTES: AtomicU64 = AtomicU64::new(0);
static BYTES_TO_GO: AtomicU64 = AtomicU64::new(0);
/// Held during a step of the start and across a fork, so that no child gets half of a start.
static BUSY: AtomicU8 = AtomicU8::new(NOT_BUSY);
static HAS_RUN: AtomicBool = AtomicBool::new(false);
static PAUSES_LEFT: AtomicU64 = AtomicU64::new(4096);

pub fn after(bytes: u64) {
    DELAY_BYTES.store(bytes, Relaxed);
    BYTES_TO_GO.store(bytes, Relaxed);
    PHASE.store(WAITING, Release);
}

/// The heap's mappings would cost each fork about what it saves on 64 KiB of small blocks. So each adds
/// a quarter of the delay, and a shell that does little but fork never starts.
pub fn after_fork_in_parent() {
    let delay = DELAY_BYTES.load(Relaxed);
    change_wait(|to_go| to_go.saturating_add(delay / 4).min(delay.saturating_mul(MOST_DELAYS)));
}

/// A worker may never fork, whatever its parent does.
pub fn after_fork_in_child() {
    change_wait(|to_go| to_go.min(DELAY_BYTES.load(Relaxed)));
}

fn change_wait(change: impl FnOnce(u64) -> u64) {
    if PHASE.load(Relaxed) == WAITING {
        BYTES_TO_GO.store(change(BYTES_TO_GO.load(Relaxed)), Relaxed);
    }
}

/// Whether the shim's own heap should serve a request of this size.
#[inline(always)]
pub fn serves(size: usize) -> bool {
    match PHASE.load(Acquire) {
        RUNNING => !is_held_off(),
        WAITING => count_down(size),
        _ => false,
    }
}

/// mimalloc starts with the first small block, which a program of large buffers may never ask for.
/// But glibc calls `calloc` for each new thread, so a few such calls do not count.
#[inline(always)]
pub fn mimalloc(size: usize, request: Request) -> Option<Started> {
    mimalloc::started().or_else(|| {
        let to_go = if matches!(request, Request::Zeroed) { left_after(size) } else { 0 };
        BYTES_TO_GO.store(to_go, Relaxed);
        if to_go == 0 {
            alone(RUNNING, start_mimalloc);
        }
        mimalloc::started()
    })
}

/// Counts a small request that leaves mimalloc unstarted, as nearly all of a brief program's do.
#[inline(always)]
pub fn defers(size: usize) -> bool {
    if PHASE.load(Relaxed) != WAITING || size > SMALL_BYTES {
        return false;
    }
    let to_go = left_after(size);
    if to_go > 0 {
        BYTES_TO_GO.store(to_go, Relaxed);
    }
    to_go > 0
}

/// It is stored in a step of its own: a count that is lost to a race only delays the start.
#[inline(always)]
fn left_after(size: usize) -> u64 {
    BYTES_TO_GO.load(Relaxed).saturating_sub(size.max(16) as u64)
}

pub fn is_running() -> bool {
    PHASE.load(Relaxed) == RUNNING
}

pub fn has_run() -> bool {
    HAS_RUN.load(Acquire)
}

pub fn has_fallen_back() -> bool {
    PHASE.load(Relaxed) == SYSTEM
}

/// During a fork, a thread that waited for mimalloc's locks might hold one that the fork needs.
#[inline(always)]
pub fn is_held_off() -> bool {
    BUSY.load(Relaxed) == HELD_OFF
}

#[inline(never)]
fn count_down(size: usize) -> bool {
    let to_go = left_after(size);
    let is_long_start = to_go == 0 && size > MOST_SMALL_BYTES;
    let grace = BYTES_TO_GO.load(Relaxed).min(ZEROED_BYTES_AFTER_LONG);
    BYTES_TO_GO.store(if is_long_start { grace } else { to_go }, Relaxed);
    if to_go == 0 {
        alone(WAITING, start);
    }
    PHASE.load(Acquire) == RUNNING
}

/// Takes a step of the start, if no other thread is at it and the phase is still this one.
#[cold]
#[inline(never)]
fn alone(phase: u8, step: fn()) {
    while let Err(holder) = BUSY.compare_exchange(NOT_BUSY, STARTING, Acquire, Relaxed) {
        // Busy threads could keep the one that is starting off the processor, and meanwhile build
        // their whole heap where the page manager cannot reach.
        let may_wait =
            || PAUSES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        if holder == HELD_OFF || !may_wait() {
            return;
        }
        futex::sleep_at_most(&AtomicU32::new(0), 0, 250_000);
    }
    let errno = sys::errno().get();
    if PHASE.load(Acquire) == phase && mimalloc::started().is_none() {
        step();
    }
    sys::errno().set(errno);
    BUSY.store(NOT_BUSY, Release);
}

fn start() {
    if !window::limits_allow(window::LEAST_BYTES) {
        return fall_back(HeapState::AddressSpaceLimited);
    }
    slices::prepare(usage::initialize_glibc());
    memory::prepare();
    HAS_RUN.store(true, Release);
    if PHASE.compare_exchange(WAITING, RUNNING, AcqRel, Acquire).is_ok() {
        record::heap(HeapState::Mimalloc);
    }
}

fn start_mimalloc() {
    options::MAX_VABITS.set(window::address_bits().into());
    match mimalloc::start(|records| _ = memory::transparent::make_small(records)) {
        Some(_) => gate::open(),
        None => fall_back(HeapState::MemoryRefused),
    }
}

/// Leaves new blocks to the system allocator from now on. The shim's own stay valid.
pub fn fall_back(reason: HeapState) {
    if PHASE.swap(SYSTEM, AcqRel) != SYSTEM {
        window::refuse(reason);
        gate::close_to_allocations();
        kept_block::release();
        record::heap(reason);
    }
}

/// Waits for a start that is under way, and holds off any other until [`allow`].
pub fn hold_off() {
    while !try_hold_off() {
        futex::pause();
    }
}

pub fn try_hold_off() -> bool {
    BUSY.compare_exchange(NOT_BUSY, HELD_OFF, Acquire, Relaxed).is_ok()
}

pub fn allow() {
    BUSY.store(NOT_BUSY, Release);
}
