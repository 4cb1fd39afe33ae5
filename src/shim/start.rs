//! The late start: the system's heap serves a process until it has allocated enough for mimalloc
//! to pay off, and again if mimalloc has to stand aside.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::mimalloc::{self, Started};
use super::{gate, pages, report, sys, usage, window};
use crate::protocol::session::HeapState;

/// Until the settings are read, or for good.
const SYSTEM: u8 = 0;
const WAITING: u8 = 1;
const RUNNING: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(SYSTEM);
static BYTES_TO_GO: AtomicU64 = AtomicU64::new(0);
/// Held while mimalloc starts and across a fork, so that no child gets half of a start.
static BUSY: AtomicBool = AtomicBool::new(false);

pub fn after(bytes: u64) {
    BYTES_TO_GO.store(bytes, Relaxed);
    PHASE.store(WAITING, Release);
}

/// mimalloc, if it should serve a request of this size. No thread ever waits here.
#[inline(always)]
pub fn mimalloc_for(size: usize) -> Option<Started> {
    match PHASE.load(Acquire) {
        RUNNING if !is_held_off() => mimalloc::started(),
        WAITING => count_down(size),
        _ => None,
    }
}

pub fn is_running() -> bool {
    PHASE.load(Relaxed) == RUNNING
}

pub fn has_stood_aside() -> bool {
    PHASE.load(Relaxed) == SYSTEM
}

/// During a fork, a thread that waited for mimalloc's locks might hold one that the fork needs.
#[inline(always)]
pub fn is_held_off() -> bool {
    BUSY.load(Relaxed)
}

#[inline(never)]
fn count_down(size: usize) -> Option<Started> {
    // Not one atomic step: a count that is lost to a race only delays the start.
    let to_go = BYTES_TO_GO.load(Relaxed).saturating_sub(size.max(16) as u64);
    BYTES_TO_GO.store(to_go, Relaxed);
    if to_go > 0 || BUSY.swap(true, Acquire) {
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
    if !window::limits_allow(pages::FIRST_ARENA_BYTES) {
        return stand_aside(HeapState::AddressSpaceLimited);
    }
    let errno = sys::errno().get();
    usage::wake_glibc();
    window::place();
    pages::prepare();
    if mimalloc::start().is_none() {
        stand_aside(HeapState::MemoryRefused);
    } else if PHASE.compare_exchange(WAITING, RUNNING, AcqRel, Acquire).is_ok() {
        report::heap(HeapState::Mimalloc);
        gate::open();
    }
    sys::errno().set(errno);
}

/// Leaves new blocks to the system's heap from now on. mimalloc's blocks stay valid.
pub fn stand_aside(reason: HeapState) {
    if PHASE.swap(SYSTEM, AcqRel) != SYSTEM {
        gate::close_to_allocations();
        report::heap(reason);
    }
}

/// Waits for a start that is under way, and holds off any other until [`allow`].
pub fn hold_off() {
    while BUSY.swap(true, Acquire) {
        sys::pause();
    }
}

pub fn allow() {
    BUSY.store(false, Release);
}
