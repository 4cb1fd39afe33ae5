//! Charging resident memory that no block explains to the line of the script that is running.
//!
//! A library with an allocator of its own fills its memory without any call that we could see. The
//! runner notices the growth and posts it, and the script's next allocation takes it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::recursion_guard::unless_busy;
use super::{local, own_recorder};
use crate::protocol::profile::script::Gap;
use crate::protocol::profile::{GROWTH_BIN, Process, Weight};
use crate::shim::profiler::runtimes::{self, ruby};
use crate::shim::session::attached;

static NOTHING: AtomicU64 = AtomicU64::new(0);
static POSTED: AtomicPtr<AtomicU64> = AtomicPtr::new((&raw const NOTHING).cast_mut());

pub fn follow(process: Option<&'static Process>) {
    let posted = process.map_or(&NOTHING, |process| &process.unexplained_bytes);
    POSTED.store(core::ptr::from_ref(posted).cast_mut(), Relaxed);
}

#[inline(always)]
fn posted() -> &'static AtomicU64 {
    // SAFETY: the pointer came from a static reference.
    unsafe { &*POSTED.load(Relaxed) }
}

#[inline(always)]
pub fn is_posted() -> bool {
    posted().load(Relaxed) != 0
}

#[cold]
#[inline(never)]
pub fn take() {
    let Some(recorder) = own_recorder() else { return follow(None) };
    unless_busy(|guard| {
        let bytes = posted().swap(0, Relaxed).saturating_mul(Weight::ONE);
        let bin = recorder.marked_bin(guard, GROWTH_BIN, &local().stack);
        recorder
            .with_bin(guard, bin, |bin| bin.allocated.add(Weight { count: Weight::ONE, bytes }));
    });
}

/// After a late start Ruby's `mmap` is out of sight, but each of its pages comes with a record of
/// about this size from `calloc`.
#[inline(always)]
pub fn after_calloc(size: usize) {
    let is_late_ruby = || attached::view().is_some() && ruby::FOUND.loaded().is_some();
    if is_posted() && (256..=2048).contains(&size) && is_late_ruby() {
        runtimes::note(Gap::RubyByPage);
        take();
    }
}
