//! The late start: the system allocator serves a process until it has allocated enough for mimalloc
//! to pay off, and again after a fallback.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::{gate, usage};
use crate::protocol::session::HeapState;
use crate::shim::memory::{self, kept_block, manager, window};
use crate::shim::mimalloc::layout::SMALL_BYTES;
use crate::shim::mimalloc::{self, Started};
use crate::shim::os::{futex, sys};
use crate::shim::session::record;

/// Until the settings are read, or for good.
const SYSTEM: u8 = 0;
const WAITING: u8 = 1;
const RUNNING: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(SYSTEM);
static BYTES_TO_GO: AtomicU64 = AtomicU64::new(0);
/// Held while mimalloc starts and across a fork, so that no child gets half of a start.
static BUSY: AtomicBool = AtomicBool::new(false);
static PAUSES_LEFT: AtomicU64 = AtomicU64::new(4096);

pub fn after(bytes: u64) {
    BYTES_TO_GO.store(bytes, Relaxed);
    PHASE.store(WAITING, Release);
}

/// mimalloc, if it should serve a request of this size. No thread waits here for another.
#[inline(always)]
pub fn mimalloc_for(size: usize) -> Option<Started> {
    match PHASE.load(Acquire) {
        RUNNING if !is_held_off() => mimalloc::started(),
        WAITING => count_down(size),
        _ => None,
    }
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

pub fn has_fallen_back() -> bool {
    PHASE.load(Relaxed) == SYSTEM
}

/// During a fork, a thread that waited for mimalloc's locks might hold one that the fork needs.
#[inline(always)]
pub fn is_held_off() -> bool {
    BUSY.load(Relaxed)
}

#[inline(never)]
fn count_down(size: usize) -> Option<Started> {
    let to_go = left_after(size);
    BYTES_TO_GO.store(to_go, Relaxed);
    if to_go > 0 {
        return None;
    }
    if BUSY.swap(true, Acquire) {
        // Busy threads could keep the one that is starting off the processor, and meanwhile build
        // their whole heap where the page manager cannot reach.
        if PAUSES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            futex::pause();
        }
        return None;
    }
    if PHASE.load(Acquire) == WAITING {
        start();
    }
    BUSY.store(false, Release);
    mimalloc::started().filter(|_| is_running())
}

#[cold]
fn start() {
    if !window::limits_allow(window::FIRST_ARENA_BYTES) {
        return fall_back(HeapState::AddressSpaceLimited);
    }
    let errno = sys::errno().get();
    let system_heap_bytes = usage::initialize_glibc();
    window::place();
    memory::prepare(system_heap_bytes);
    if let Some(mimalloc) = mimalloc::start(memory::make_small) {
        manager::start(mimalloc);
        gate::open();
        if PHASE.compare_exchange(WAITING, RUNNING, AcqRel, Acquire).is_ok() {
            record::heap(HeapState::Mimalloc);
        }
    } else {
        fall_back(HeapState::MemoryRefused);
    }
    sys::errno().set(errno);
}

/// Maps memory for mimalloc. If it can have no more, the system allocator takes over.
pub fn map_for_mimalloc(length: usize, protection: c_int, flags: c_int) -> sys::Result<usize> {
    if has_fallen_back() {
        return Err(libc::ENOMEM);
    }
    memory::map(length, protection, flags).map_err(|reason| {
        // mimalloc answers the refusal of a big arena by asking for a small one.
        if length <= 2 * window::FIRST_ARENA_BYTES {
            fall_back(reason);
        }
        libc::ENOMEM
    })
}

/// Leaves new blocks to the system allocator from now on. mimalloc's blocks stay valid.
pub fn fall_back(reason: HeapState) {
    if PHASE.swap(SYSTEM, AcqRel) != SYSTEM {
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
    !BUSY.swap(true, Acquire)
}

pub fn allow() {
    BUSY.store(false, Release);
}
