//! The heap profiler's half inside the program: it picks allocations, walks their stacks, and keeps
//! the figures in the session's extension, where they outlast any ending of the process.
//!
//! An allocation that is not picked costs a subtraction, and its free a look at one bucket.

mod carved;
pub mod growth;
pub mod late;
mod lock;
pub mod mappings;
mod poisson;
mod python_objects;
mod recorder;
mod recursion_guard;
mod ruby_pages;
mod site_statistics;
mod table;
mod unmapped;

pub use python::wait_for_readers;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use recorder::Recorder;
use recursion_guard::{RecursionGuard, unless_busy};
use site_statistics::Level;

use super::counters;
use super::runtimes::{self, python};
use super::tables::memory;
use super::tables::shared::Shared;
use crate::shim::os::thread;
use crate::shim::os::thread_state::Sampler;
use crate::shim::session::{Extension, attached};

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(core::ptr::null_mut());

/// Call this after [`late::prepare`]. If anything fails, the process runs without the profiler.
#[cold]
pub fn start(extension: &Extension) {
    runtimes::forget_gaps();
    let begin = || {
        let (index, shared) = (attached::profiled_index()?, memory::keep(Shared::map(extension)?)?);
        memory::keep(Recorder::new(shared, index)?)
    };
    if let Some(recorder) = begin() {
        RECORDER.store(core::ptr::from_ref(recorder).cast_mut(), Release);
        growth::follow(attached::profiled_index().and_then(|index| recorder.process(index)));
    }
}

/// Looks for an interpreter among the program's first modules. Call this at load, after [`start`].
pub fn find_interpreter() {
    let Some(recorder) = recorder() else { return };
    let Some(landmark) = runtimes::first_landmark() else { return };
    // SAFETY: what is loaded by now stays, and none of it has run.
    unsafe {
        unless_busy(|guard| recorder.look_at_code(guard, landmark));
        python::FOUND.loaded().inspect(|interpreter| python_objects::watch_arenas(interpreter));
    }
}

/// For a program that forbids what the sampler needs: `futex`, or the processor's counter.
pub fn stop() {
    late::forbid();
    let own = own_recorder();
    RECORDER.store(core::ptr::null_mut(), Release);
    if let Some(recorder) = own {
        unless_busy(|guard| recorder.mark_stopped(guard));
    }
}

/// The tables cannot grow under a seccomp filter, so this makes room beforehand.
pub fn before_filter() {
    if let Some((recorder, index)) = own_recorder().zip(attached::profiled_index()) {
        unless_busy(|guard| recorder.map_ahead(guard, index));
    }
}

/// # Safety
/// This is the only thread, and the counters have begun the child's record.
pub unsafe fn after_fork_in_child() {
    let Some(recorder) = recorder() else { return };
    local().countdown.set(0);
    mappings::after_fork_in_child();
    // SAFETY: this is the only thread.
    let restarted = unless_busy(|guard| unsafe {
        recorder.restart(guard, attached::profiled_index()?, level())
    });
    if restarted.flatten().is_none() {
        RECORDER.store(core::ptr::null_mut(), Release);
        // SAFETY: this is the only thread, and it will not find the recorder again.
        unsafe { recorder.abandon() };
    }
    growth::follow(own_recorder().and_then(|it| it.process(attached::profiled_index()?)));
}

/// Whether a block of this size needs no more than [`pass_over`].
#[inline(always)]
pub fn can_pass_over(size: usize) -> bool {
    local().countdown.get() > size as u64 + 1
}

#[inline(always)]
pub fn pass_over(size: usize) {
    local().countdown.update(|countdown| countdown - (size as u64 + 1));
}

/// Call this once the counters include the block. It returns the block, so as to be a tail call
/// and leave the unwinder one frame fewer.
#[inline(always)]
pub fn allocated(block: *mut u8, size: usize) -> *mut u8 {
    if !can_pass_over(size) {
        return sample(block, size as u64);
    }
    pass_over(size);
    block
}

/// Whether freeing this block needs no call of [`freeing`].
#[inline(always)]
pub fn ignores(block: *mut u8) -> bool {
    recorder().is_none_or(|recorder| recorder.blocks.bucket_is_empty(block as u64))
}

/// Call this before the block is released, which lets another thread have its address, and while
/// the counters still include it.
#[inline(always)]
pub fn freeing(block: *mut u8) {
    if let Some(recorder) = recorder().filter(|_| !ignores(block)) {
        look_up_and_free(recorder, block as u64);
    }
}

/// A block that `realloc` may release or may leave as it is.
pub struct Resizing(Option<(&'static Recorder, u64, table::Value)>);

impl Resizing {
    #[inline(always)]
    pub fn begin(block: *mut u8) -> Self {
        let address = block as u64;
        let recorder = recorder()
            .filter(|recorder| !recorder.blocks.bucket_is_empty(address) && recorder.has_record());
        if let Some(recorder) = recorder.filter(|_| python_objects::moves_samples()) {
            carved::freeing(recorder, block.addr());
        }
        Self(
            recorder
                .and_then(|r| Some((r, address, unless_busy(|guard| r.detach(guard, address))??))),
        )
    }

    /// Call this while the counters still include the old block.
    #[inline(always)]
    pub fn finish(self, released: bool) {
        if let Some((recorder, address, block)) = self.0 {
            unless_busy(|guard| match released {
                true => recorder.retire(guard, block, level),
                false => recorder.reattach(guard, address, block),
            });
        }
    }
}

#[inline(never)]
extern "C" fn sample(block: *mut u8, size: u64) -> *mut u8 {
    if_sampled(size, |recorder, guard| {
        recorder.allocated(guard, block as u64, size, &local().stack, level);
    });
    core::hint::black_box(block)
}

/// Moves the countdown past a block that could not be passed over.
#[inline(always)]
fn if_sampled(size: u64, record: impl FnOnce(&Recorder, &mut RecursionGuard)) {
    let countdown = &local().countdown;
    let Some(recorder) = own_recorder() else { return countdown.set(late::IDLE_COUNTDOWN) };
    unless_busy(|guard| {
        if recorder.interval != 0 {
            let first_draw = countdown.get() == 0;
            let gap = if first_draw { recorder.next_gap(guard) } else { countdown.get() };
            if gap > size + 1 {
                return countdown.set(gap - size - 1);
            }
            countdown.set(recorder.next_gap(guard));
        }
        record(recorder, guard);
        mappings::catch_up(recorder, guard);
        python_objects::hook_if_safe();
    });
}

#[inline(never)]
fn look_up_and_free(recorder: &Recorder, address: u64) {
    if python_objects::moves_samples() {
        carved::freeing(recorder, address as usize);
    }
    if (recorder.interval == 0 || !recorder.blocks.surely_lacks(address)) && recorder.has_record() {
        unless_busy(|guard| {
            recorder.freeing(guard, address, level);
            mappings::catch_up(recorder, guard);
        });
    }
}

/// Leaves out what other threads have yet to flush.
#[inline(always)]
fn level() -> Level {
    let Some(record) = attached::profiled_record() else { return Level::default() };
    let (pending, pending_peak) = counters::held_slot()
        .map_or((0, 0), |slot| (slot.pending_bytes.load(Relaxed), slot.pending_peak.load(Relaxed)));
    let flushed = record.live_bytes.load(Relaxed);
    let peak = record.peak_live_bytes.load(Relaxed).max(flushed.saturating_add(pending_peak));
    Level { live: flushed.saturating_add(pending).max(0) as u64, peak: peak.max(0) as u64 }
}

#[inline(always)]
fn recorder() -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or came from `memory::keep`. Atomics and the lock guard all that
    // changes in a recorder.
    unsafe { RECORDER.load(Acquire).as_ref() }
}

#[inline(always)]
fn own_recorder() -> Option<&'static Recorder> {
    recorder().filter(|recorder| recorder.has_record())
}

#[inline(always)]
fn local() -> &'static Sampler {
    &thread::state().sampler
}
