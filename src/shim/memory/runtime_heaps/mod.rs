//! `runtime-heaps`: huge pages for the dense heaps that programs map for themselves.
//!
//! Every mapping stays a real one, with the same advice throughout, and nothing here changes what
//! it holds. No advice for huge pages outlasts a call, so khugepaged refills nothing. The tables
//! only steer guesses: a call that bypasses them, or a race, can cost speed but never contents.
//! They take no lock, so the calls stay safe in signal handlers and forked children.

mod budget;
mod chunks;
mod huge_ranges;
mod spare;
mod watched;

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use super::transparent;
use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::settings::HugePages;
use crate::shim::os::{sandbox, sys};
use crate::shim::session::record;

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
}

/// Returns whether the program's calls should be redirected here. Call this only at load.
pub fn enable(mode: HugePages) -> bool {
    let is_possible = mode != HugePages::Never && sys::page_size() == KERNEL_PAGE;
    if is_possible {
        PHASE.store(UNCHECKED, Relaxed);
        watched::prepare();
    }
    report(if is_possible { Outcome::NoDenseMappings } else { Outcome::NoHugePages });
    is_possible
}

/// Leaves all later mappings to the kernel, and gives back what was mapped in advance.
pub fn stop(reason: Outcome) {
    if PHASE.load(Relaxed) != OFF {
        report(reason);
        PHASE.store(OFF, Relaxed);
        watched::forget_all();
        chunks::release_spares();
    }
}

/// Serves `mmap`. `pass_on` makes the program's own call, and gives nothing if that failed.
pub fn map(request: Request, pass_on: impl FnOnce() -> Option<usize>) -> Option<usize> {
    let is_fixed = request.flags & libc::MAP_FIXED != 0;
    if is_fixed {
        before(Change::Unmap, request.address, request.length);
    }
    // Whatever was watched at the new addresses went away unseen.
    let pass_on = || {
        pass_on().inspect(|&start| watched::before(Change::Unmap, &(start..start + request.length)))
    };
    if PHASE.load(Relaxed) == OFF || !request.is_plain_memory() {
        return pass_on();
    }
    let class = chunks::Class::of(request.length).filter(|_| request.address == 0 && !is_fixed);
    if let Some(class) = class {
        let start = class.map(is_allowed).or_else(pass_on)?;
        class.note_latest(start);
        return Some(start);
    }
    let start = pass_on()?;
    if request.length >= watched::LEAST_BYTES && is_allowed() {
        watched::add(start..start + request.length);
    }
    Some(start)
}

/// Call this before the kernel hears of the change.
pub fn before(change: Change, address: usize, length: usize) {
    let end = address.checked_add(length).and_then(|end| end.checked_next_multiple_of(KERNEL_PAGE));
    // The kernel will refuse any other.
    if let Some(end) = end.filter(|_| address.is_multiple_of(KERNEL_PAGE) && length > 0) {
        chunks::before(change, &(address..end));
        watched::before(change, &(address..end));
        huge_ranges::before(change, &(address..end));
    }
}

/// The child shares its parent's pages, which a huge page would copy.
pub fn after_fork_in_child() {
    if PHASE.load(Relaxed) != OFF {
        watched::forget_all();
    }
}

/// A filter may forbid the sampling, and under `userfaultfd` it could block.
fn may_sample() -> bool {
    PHASE.load(Relaxed) != OFF && !sandbox::is_filtered()
}

fn is_allowed() -> bool {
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
    transparent::probe_kernel();
    // SAFETY: this only reads the switch, which a parent may have set.
    let switch = unsafe { sys::call(libc::SYS_prctl, [libc::PR_GET_THP_DISABLE as usize]) };
    if !transparent::are_available() || switch != Ok(0) {
        Some(Outcome::NoHugePages)
    } else if transparent::come_unasked() {
        Some(Outcome::HugeAlready)
    } else {
        let is_limited = |resource| sys::limit(resource) != u64::MAX;
        (is_limited(libc::RLIMIT_AS) || is_limited(libc::RLIMIT_DATA)).then_some(Outcome::Limited)
    }
}

/// What it did counts for more than why it stopped.
fn report(reason: Outcome) {
    if PHASE.load(Relaxed) != APPLIED {
        record::boost(Boost::RuntimeHeaps, reason, 0, 0);
    }
}

fn note_applied(bytes: usize) {
    let _ = PHASE.compare_exchange(CHECKED, APPLIED, Relaxed, Relaxed);
    record::boost(Boost::RuntimeHeaps, Outcome::Applied, bytes as u64, 0);
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
