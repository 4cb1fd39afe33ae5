//! What the sampler needs in order to start after load, and to end before the process does.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::recursion_guard::unless_busy;
use super::{RECORDER, own_recorder, python_objects};
use crate::shim::profiler::tables::footprint;
use crate::shim::profiler::unwind;

/// Without a recorder, a thread still leaves the counted fast path this often, to notice an attach.
pub(super) const IDLE_COUNTDOWN: u64 = 256 << 10;

static FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Notes what can be learnt only on the main thread, before the program runs.
pub fn prepare() {
    unwind::note_start_up(&super::local().stack);
}

/// Looks for an interpreter on the calling thread's stack, since a script that makes only small objects
/// would be slow to give a sample.
pub fn find_interpreter() {
    let Some(recorder) = own_recorder() else { return };
    unless_busy(|guard| {
        recorder.look_at_stack(guard, &super::local().stack);
        python_objects::hook_if_safe();
    });
}

/// Names the function that ends sampling once the runner has gone.
pub fn poll_with(poll: &'static fn()) {
    let _ = python_objects::POLL.set(poll);
}

pub fn is_recording() -> bool {
    own_recorder().is_some()
}

pub(super) fn forbid() {
    FORBIDDEN.store(true, Relaxed);
}

/// Whether the program has forbidden what the sampler needs.
pub fn is_forbidden() -> bool {
    FORBIDDEN.load(Relaxed)
}

/// Stops recording and gives back the tables, unless another thread is changing them. `leave`
/// returns the mapping of the session's counters.
pub fn end(leave: impl FnOnce() -> Option<Range<usize>>) {
    let end = || {
        RECORDER.store(core::ptr::null_mut(), Release);
        if let Some(counters) = leave() {
            // SAFETY: the mapping holds only atomic integers.
            unsafe { footprint::give_back(counters) };
        }
        footprint::give_back_all();
        super::mappings::forget_list();
        python_objects::leave_soon();
    };
    match own_recorder() {
        Some(last) => _ = unless_busy(|guard| last.try_with_bins(guard, |_| end())),
        None => end(),
    }
}
