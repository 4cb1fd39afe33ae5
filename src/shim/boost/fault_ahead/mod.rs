//! `fault-ahead`: while the heap grows steadily, a spare core has the kernel zero its next huge
//! pages, so that the program finds them ready.

mod headroom;

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::HugePages;
use crate::shim::loader::glibc;
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::memory::{manager, slices, transparent};
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};
use crate::shim::session::record;

/// Below this, one huge page of overshoot would be more than 5% of the heap.
const LEAST_HEAP_BYTES: usize = 40 << 20;
const MOST_LEAD_BYTES: usize = 8 << 20;
/// Growth is steady if the heap reaches its next huge page within this time.
const STEADY_MILLISECONDS: usize = 100;
/// How much the heap may grow before the machine's memory is checked again.
const RECHECK_BYTES: usize = 128 << 20;

static ENABLED: AtomicBool = AtomicBool::new(false);
static GROWN_BYTES: AtomicUsize = AtomicUsize::new(0);
static LATEST_GROWTH: AtomicUsize = AtomicUsize::new(0);
static CHECKED_UP_TO: AtomicUsize = AtomicUsize::new(0);
static HAS_HEADROOM: AtomicBool = AtomicBool::new(false);
/// The next range to fault in, plus how many are wanted from there on.
static WANTED: AtomicUsize = AtomicUsize::new(0);
static FAULTED_UP_TO: AtomicUsize = AtomicUsize::new(0);
static HAS_HELPED: AtomicBool = AtomicBool::new(false);

pub fn enable() {
    ENABLED.store(true, Relaxed);
    record::boost(Boost::FaultAhead, Outcome::HeapSmall, 0, 0);
}

/// Whether there is a core and memory to spare for the helper.
pub fn has_headroom() -> bool {
    sandbox::unless_filtered(headroom::check) == Some(Ok(()))
}

/// Small blocks have just reached the range of `address`.
pub fn heap_grew(address: usize) {
    if !ENABLED.load(Relaxed) {
        return;
    }
    let heap = GROWN_BYTES.fetch_add(RANGE_BYTES, Relaxed) + RANGE_BYTES;
    let now = glibc::coarse_milliseconds();
    let is_steady = now.saturating_sub(LATEST_GROWTH.swap(now, Relaxed)) <= STEADY_MILLISECONDS;
    if heap < LEAST_HEAP_BYTES || !is_steady {
        return;
    }
    let help = || {
        if heap >= CHECKED_UP_TO.load(Relaxed) {
            CHECKED_UP_TO.store(heap + RECHECK_BYTES, Relaxed);
            HAS_HEADROOM.store(headroom::check().map_err(skip).is_ok(), Relaxed);
        }
        let lead = if HAS_HEADROOM.load(Relaxed) { (heap / 20).min(MOST_LEAD_BYTES) } else { 0 };
        match transparent::are_available() && transparent::mode() != HugePages::Never {
            true => request(slices::open_ahead(address, lead, manager::room_below_peak())),
            false => skip(Outcome::NoHugePages),
        }
    };
    if sandbox::unless_filtered(help).is_none() {
        skip(Outcome::Sandboxed);
    }
}

/// Has the ranges faulted in, in place of any earlier ones.
fn request(ranges: Range<usize>) {
    let done = FAULTED_UP_TO.load(Relaxed);
    let start = if (ranges.start..=ranges.end).contains(&done) { done } else { ranges.start };
    if start < ranges.end {
        WANTED.store(start + (ranges.end - start) / RANGE_BYTES, SeqCst);
        if !manager::wake_thread() {
            WANTED.store(0, SeqCst);
            skip(Outcome::Refused);
        }
    }
}

/// Faults in one range, because the call holds a lock that the program's own mappings need.
pub fn take_turn(is_last: bool) -> Option<i64> {
    let rest = |wanted: usize| {
        (!wanted.is_multiple_of(RANGE_BYTES))
            .then(|| if is_last { 0 } else { wanted + RANGE_BYTES - 1 })
    };
    let Some(wanted) = WANTED.fetch_update(SeqCst, SeqCst, rest).ok().filter(|_| !is_last) else {
        // The thread stays while the heap may still be growing.
        let since = glibc::coarse_milliseconds().saturating_sub(LATEST_GROWTH.load(Relaxed));
        return (since <= STEADY_MILLISECONDS).then_some(2_000_000 * STEADY_MILLISECONDS as i64);
    };
    let start = wanted & !(RANGE_BYTES - 1);
    FAULTED_UP_TO.store(start + RANGE_BYTES, Relaxed);
    if sys::advise(start..start + RANGE_BYTES, Advice::Populate).is_err() {
        give_up();
        return None;
    }
    HAS_HELPED.store(true, Relaxed);
    record::boost(Boost::FaultAhead, Outcome::Applied, RANGE_BYTES as u64, 0);
    Some(0)
}

/// What it did counts for more than why it stopped.
fn skip(reason: Outcome) {
    if !HAS_HELPED.load(Relaxed) {
        record::boost(Boost::FaultAhead, reason, 0, 0);
    }
}

fn give_up() {
    ENABLED.store(false, Relaxed);
    skip(Outcome::Refused);
}
