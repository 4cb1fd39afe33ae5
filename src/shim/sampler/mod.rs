//! The heap profiler's half inside the program: it picks allocations, walks their stacks, and keeps
//! the figures in the session's extension, where they outlast any ending of the process.
//!
//! An allocation that is not picked costs a subtraction, and its free a look at one bucket.

mod ledger;
mod lock;
mod memory;
mod odds;
mod recorder;
mod shared;
mod table;
mod unwind;

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, compiler_fence};

use ledger::Level;
use recorder::Recorder;
use shared::Shared;

use super::session::Extension;
use super::{counters, report, thread};

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(core::ptr::null_mut());

/// The sampler's part of a thread's local storage. It starts as zeros.
#[repr(C)]
pub struct PerThread {
    /// The position of the next sample point in the bytes to come; zero if none has been drawn.
    countdown: Cell<u64>,
    stack: unwind::Bounds,
    /// A signal handler that allocates must not wait for a lock that its own thread holds.
    busy: Cell<bool>,
}

/// Call this on the main thread. If anything fails, the process runs without the profiler.
#[cold]
pub fn start(extension: &Extension) {
    let begin = || {
        let (index, shared) = (report::index()?, memory::keep(Shared::map(extension)?)?);
        memory::keep(Recorder::new(shared, index, &local().stack)?)
    };
    if let Some(recorder) = begin() {
        RECORDER.store(core::ptr::from_ref(recorder).cast_mut(), Release);
    }
}

/// For a program that forbids what the sampler needs: `futex`, or the processor's counter.
pub fn stop() {
    let own = own_recorder();
    RECORDER.store(core::ptr::null_mut(), Release);
    if let Some(recorder) = own {
        unless_busy(|| recorder.mark_stopped());
    }
}

/// The tables cannot grow under a seccomp filter, so this makes room beforehand.
pub fn before_filter() {
    if let Some((recorder, index)) = own_recorder().zip(report::index()) {
        unless_busy(|| recorder.map_ahead(index));
    }
}

/// # Safety
/// This is the only thread, and the counters have begun the child's record.
pub unsafe fn after_fork_in_child() {
    let Some(recorder) = recorder() else { return };
    local().countdown.set(0);
    let index = report::index().filter(|_| !local().busy.get());
    // SAFETY: this is the only thread, and it is not busy in the recorder.
    if index.and_then(|index| unsafe { recorder.restart(index, level()) }).is_none() {
        RECORDER.store(core::ptr::null_mut(), Release);
        // SAFETY: this is the only thread, and it will not find the recorder again.
        unsafe { recorder.abandon() };
    }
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
        Self(recorder.and_then(|r| Some((r, address, unless_busy(|| r.detach(address))??))))
    }

    /// Call this while the counters still include the old block.
    #[inline(always)]
    pub fn finish(self, released: bool) {
        if let Some((recorder, address, block)) = self.0 {
            unless_busy(|| match released {
                true => recorder.retire(block, level),
                false => recorder.reattach(address, block),
            });
        }
    }
}

#[inline(never)]
extern "C" fn sample(block: *mut u8, size: u64) -> *mut u8 {
    let PerThread { countdown, stack, .. } = local();
    let Some(recorder) = own_recorder() else {
        countdown.set(u64::MAX);
        return block;
    };
    unless_busy(|| {
        if recorder.interval != 0 {
            let first_draw = countdown.get() == 0;
            let gap = if first_draw { recorder.next_gap() } else { countdown.get() };
            if gap > size + 1 {
                return countdown.set(gap - size - 1);
            }
            countdown.set(recorder.next_gap());
        }
        recorder.allocated(block as u64, size, stack, level);
    });
    core::hint::black_box(block)
}

#[inline(never)]
fn look_up_and_free(recorder: &Recorder, address: u64) {
    if (recorder.interval == 0 || !recorder.blocks.surely_lacks(address)) && recorder.has_record() {
        unless_busy(|| recorder.freeing(address, level));
    }
}

#[inline(always)]
fn unless_busy<R>(work: impl FnOnce() -> R) -> Option<R> {
    let busy = &local().busy;
    if busy.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let result = work();
    compiler_fence(SeqCst);
    busy.set(false);
    Some(result)
}

/// Leaves out what other threads have yet to settle.
#[inline(always)]
fn level() -> Level {
    let Some(record) = report::record() else { return Level::default() };
    let (pending, pending_peak) = counters::held_slot()
        .map_or((0, 0), |slot| (slot.pending_bytes.load(Relaxed), slot.pending_peak.load(Relaxed)));
    let settled = record.live_bytes.load(Relaxed);
    let peak = record.peak_live_bytes.load(Relaxed).max(settled.saturating_add(pending_peak));
    Level { live: settled.saturating_add(pending).max(0) as u64, peak: peak.max(0) as u64 }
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
fn local() -> &'static PerThread {
    &thread::state().sampler
}
