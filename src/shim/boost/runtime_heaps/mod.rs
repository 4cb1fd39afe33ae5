//! `runtime-heaps`: fewer page faults in the dense heaps that programs map for themselves, or keep
//! in one large block.
//!
//! Every mapping of the program's stays a real one, with the same advice throughout, and nothing
//! here changes what it holds. No advice for huge pages outlasts its place in the budget, so
//! khugepaged refills nothing. The tables only steer guesses: a call that bypasses them can cost
//! speed but never contents. A call waits for none but the helper thread, so it stays safe in signal
//! handlers and forked children.

mod budget;
mod chunks;
mod huge_ranges;
mod reservation;
mod residency;
mod spare;
mod watched;

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::HugePages;
use crate::shim::memory::{manager, transparent};
use crate::shim::os::{sandbox, sys};
use crate::shim::session::record;

pub use watched::{begin_thread, take_turn};

const KERNEL_PAGE: usize = 4096;

const OFF: u8 = 0;
/// No mapping has been worth a look at the kernel's settings yet.
const UNCHECKED: u8 = 1;
const CHECKED: u8 = 2;
const APPLIED: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(OFF);

/// The arguments of `mmap` that matter here.
#[derive(Clone, Copy)]
pub struct Request {
    pub address: usize,
    pub length: usize,
    pub protection: c_int,
    pub flags: c_int,
    pub offset: i64,
}

/// What the program is about to do to some of its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Unmap,
    Discard,
    Remap,
    /// It chooses the size of the pages itself.
    Advise,
}

impl Change {
    fn frees_pages(self) -> bool {
        matches!(self, Self::Unmap | Self::Discard)
    }
}

impl Request {
    /// Any further flag marks a stack, a reservation or some other special use.
    fn is_plain_memory(self) -> bool {
        self.protection == sys::READ_WRITE
            && self.flags & !libc::MAP_FIXED == sys::ANONYMOUS
            && self.offset == 0
    }

    /// Addresses that `mprotect` may open later.
    fn is_reservation(self) -> bool {
        self.protection == libc::PROT_NONE && self.flags & !libc::MAP_NORESERVE == sys::ANONYMOUS
    }
}

/// Returns whether the program's calls should be redirected here. Call this only at load.
pub fn enable(mode: HugePages) -> bool {
    let is_possible = mode != HugePages::Never && sys::page_size() == KERNEL_PAGE;
    if is_possible {
        PHASE.store(UNCHECKED, Relaxed);
    }
    report(if is_possible { Outcome::NoDenseMappings } else { Outcome::NoHugePages });
    is_possible
}

pub fn is_enabled() -> bool {
    PHASE.load(Relaxed) != OFF
}

/// Leaves all later mappings to the kernel, and gives back what was mapped in advance.
pub fn stop(reason: Outcome) {
    if is_enabled() {
        report(reason);
        PHASE.store(OFF, Relaxed);
        watched::forget_all();
        chunks::release_spares();
    }
}

/// Serves `mmap`. `pass_on` makes the program's own call, and gives nothing if that failed.
pub fn map(request: Request, pass_on: impl FnOnce() -> Option<usize>) -> Option<usize> {
    let is_fixed = request.flags & libc::MAP_FIXED != 0;
    let is_in_chunk = is_fixed && huge_ranges::is_chunk(request.address);
    if is_fixed {
        // To replace an end of a mapping is not to trim it.
        reservation::note(0..0);
        before(Change::Unmap, request.address, request.length);
    }
    let pass_on = || {
        let span = pass_on().map(|start| start..start + request.length)?;
        // Whatever was watched at the new addresses went away unseen.
        watched::before(Change::Unmap, &span);
        // With other advice it would never join the rest, and `mremap` would refuse the whole.
        if is_in_chunk && request.flags & !libc::MAP_FIXED == sys::ANONYMOUS {
            transparent::make_small(span.clone());
        }
        Some(span.start)
    };
    if !is_enabled() || !request.is_plain_memory() && !request.is_reservation() {
        return pass_on();
    }
    let is_placed = request.address != 0 || is_fixed;
    let class = chunks::Class::of(request.length).filter(|_| request.is_plain_memory());
    let start = match class.filter(|_| !is_placed) {
        Some(class) => {
            class.map(may_use_huge_pages).or_else(pass_on).inspect(|&it| class.note_latest(it))?
        }
        None => pass_on()?,
    };
    let span = start..start + request.length;
    reservation::note(if request.is_reservation() { span.clone() } else { 0..0 });
    if request.is_plain_memory() {
        watch(span, 0, false);
    }
    Some(start)
}

/// Call this once `mprotect` has made the memory readable and writable.
pub fn after_opening(address: usize, length: usize) {
    let span = address..address.saturating_add(length);
    if reservation::note_opened(&span) {
        watch(span, 0, false);
    }
}

/// Has the helper thread follow `pages`: a mapping of the program's if `block` is zero, or else the
/// part with no advice of a new `malloc` block's, which may be staked. Returns whether it will.
pub fn watch(pages: Range<usize>, block: usize, is_staked: bool) -> bool {
    let is_watched =
        pages.len() >= watched::LEAST_BYTES && may_use_huge_pages() && watched::is_possible();
    if is_watched {
        // On huge pages it can fill before the manager would notice.
        manager::before_other_growth(pages.len());
        watched::add(pages, block, is_staked);
    }
    is_watched
}

/// Call this before any block of the system allocator's is freed or resized.
#[inline(always)]
pub fn before_block(block: usize, is_resized: bool) -> usize {
    let change = if is_resized { Change::Remap } else { Change::Unmap };
    if watched::may_hold(block) { watched::before_block(change, block) } else { 0 }
}

/// Call this before the kernel hears of the change.
pub fn before(change: Change, address: usize, length: usize) {
    let end = address.checked_add(length).and_then(|end| end.checked_next_multiple_of(KERNEL_PAGE));
    // The kernel will refuse any other.
    if let Some(end) = end.filter(|_| address.is_multiple_of(KERNEL_PAGE) && length > 0) {
        chunks::before(change, &(address..end));
        reservation::before(change, &(address..end));
        watched::before(change, &(address..end));
        huge_ranges::before(change, &(address..end));
    }
}

/// The child shares its parent's pages, which a huge page would copy.
pub fn after_fork_in_child() {
    if is_enabled() {
        watched::after_fork_in_child();
    }
}

/// A filter may forbid the sampling.
fn may_sample() -> bool {
    is_enabled() && !sandbox::is_filtered()
}

pub fn may_use_huge_pages() -> bool {
    let obstacle = match PHASE.load(Relaxed) {
        OFF => return false,
        UNCHECKED => sandbox::unless_filtered(first_obstacle).unwrap_or(Some(Outcome::Sandboxed)),
        _ if sandbox::is_filtered() => Some(Outcome::Sandboxed),
        _ => (!transparent::are_available()).then_some(Outcome::NoHugePages),
    };
    match obstacle {
        Some(reason) => stop(reason),
        None => _ = PHASE.compare_exchange(UNCHECKED, CHECKED, Relaxed, Relaxed),
    }
    obstacle.is_none()
}

#[cold]
fn first_obstacle() -> Option<Outcome> {
    // SAFETY: this only reads the switch, which a parent may have set.
    let switch = unsafe { sys::call(libc::SYS_prctl, [libc::PR_GET_THP_DISABLE as usize]) };
    let is_limited = |resource| sys::limit(resource) != u64::MAX;
    if !transparent::are_available() || switch != Ok(0) {
        Some(Outcome::NoHugePages)
    } else if transparent::come_unasked() {
        Some(Outcome::HugeAlready)
    } else {
        (is_limited(libc::RLIMIT_AS) || is_limited(libc::RLIMIT_DATA)).then_some(Outcome::Limited)
    }
}

/// What it did counts for more than why it stopped.
fn report(reason: Outcome) {
    if PHASE.load(Relaxed) != APPLIED {
        record::boost(Boost::RuntimeHeaps, reason, 0, 0);
    }
}

pub fn note_applied(bytes: usize) {
    let _ = PHASE.compare_exchange(CHECKED, APPLIED, Relaxed, Relaxed);
    record::boost(Boost::RuntimeHeaps, Outcome::Applied, bytes as u64, 0);
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
