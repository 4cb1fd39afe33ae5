//! `fault-ahead`: while the heap grows steadily, a spare core has the kernel zero its next huge
//! pages, so that the program finds them ready.

mod headroom;
mod helper;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub use helper::{
    Turn, after_fork_in_child, set_periodic_task, start_periodic_task, without_helper,
};

use super::ranges::RANGE_BYTES;
use crate::protocol::boost::{Boost, Outcome};
use crate::shim::loader::glibc;
use crate::shim::os::sandbox;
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
static HAS_HELPED: AtomicBool = AtomicBool::new(false);

pub fn enable() {
    ENABLED.store(true, Relaxed);
    record::boost(Boost::FaultAhead, Outcome::HeapSmall, 0, 0);
}

#[inline(always)]
pub fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// Whether there is a core and memory to spare for the helper.
pub fn has_headroom() -> bool {
    sandbox::unless_filtered(headroom::check) == Some(Ok(()))
}

/// The heap has just reached another range. `advise_ahead` prepares up to a given length of what it
/// will grow into, unless that gets no huge pages.
pub fn heap_grew(advise_ahead: impl FnOnce(usize) -> Option<Range<usize>>) {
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
        match advise_ahead(lead) {
            Some(ahead) => helper::request(ahead),
            None => skip(Outcome::NoHugePages),
        }
    };
    if sandbox::unless_filtered(help).is_none() {
        skip(Outcome::Sandboxed);
    }
}

fn note_faulted(bytes: usize) {
    HAS_HELPED.store(true, Relaxed);
    record::boost(Boost::FaultAhead, Outcome::Applied, bytes as u64, 0);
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
