//! Recording the program's own anonymous mappings, each with its stack. None is left to chance.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::recorder::Recorder;
use super::recursion_guard::{RecursionGuard, unless_busy};
use super::{local, own_recorder, ruby_pages, unmapped};
use crate::protocol::mappings::{ARENA, MAPPING_BIN, MappingList};
use crate::protocol::profile::{Bin, Process, Weight};
use crate::shim::os::futex;
use crate::shim::profiler::runtimes::python;
use crate::shim::profiler::tables::memory::{self, Zeroable};
use crate::shim::session::attached;

// SAFETY: it holds only integers.
unsafe impl Zeroable for MappingList {}

/// Mapped when it is first needed. The sampler's lock guards it.
static LIST: AtomicPtr<MappingList> = AtomicPtr::new(core::ptr::null_mut());

/// How long a call waits for the lock: at first, and after a wait has been in vain.
const FIRST_PAUSES: usize = 2000;
const LATER_PAUSES: usize = 100;
static MOST_PAUSES: AtomicUsize = AtomicUsize::new(FIRST_PAUSES);

/// A garbage collector maps memory while it has the other threads stopped, perhaps one of them with
/// the sampler's lock. So no call here waits for it without a limit.
fn retry<R>(mut attempt: impl FnMut() -> Option<R>) -> Option<R> {
    let pauses = MOST_PAUSES.load(Relaxed);
    let result = attempt().or_else(|| {
        (0..pauses).find_map(|_| {
            futex::pause();
            attempt()
        })
    });
    match (&result, pauses) {
        (None, _) => MOST_PAUSES.store(0, Relaxed),
        (Some(_), 0) => MOST_PAUSES.store(LATER_PAUSES, Relaxed),
        _ => {}
    }
    result
}

/// Call this after the kernel has mapped the range.
#[inline(never)]
pub fn mapped(range: Range<usize>) {
    let Some(recorder) = own_recorder().filter(|_| !local().busy.get()) else { return };
    if retry(|| recorder.is_unlocked().then_some(())).is_none() {
        return miss(recorder, &range);
    }
    if ruby_pages::mapped(recorder, &range) {
        return allocator_arena(range);
    }
    match unless_busy(|guard| recorder.marked_bin(guard, MAPPING_BIN, &local().stack)).flatten() {
        None => miss(recorder, &range),
        bin => _ = assign(range, bin, true),
    }
}

/// Call this before the kernel unmaps the range, which lets another thread have it.
pub fn unmapping(range: Range<usize>) {
    python::wait_for_readers();
    let has_work = !range.is_empty() && !LIST.load(Relaxed).is_null();
    let Some(recorder) = own_recorder().filter(|_| has_work) else { return };
    ruby_pages::unmapping(recorder, &range);
    let done = unless_busy(|guard| try_assign(recorder, guard, &range, None, false)).flatten();
    if done.is_none() && !unmap_later(recorder, &range) {
        assign(range, None, false);
    }
}

/// Like [`unmapping`], and returns the bin that some of the range belonged to.
pub fn moving(range: Range<usize>) -> Option<u32> {
    assign(range, None, false)
}

/// For a mapping from which blocks are carved that count as live bytes.
pub fn allocator_arena(range: Range<usize>) {
    assign(range, Some(ARENA), false);
}

/// Undoes [`moving`].
pub fn kept(range: Range<usize>, bin: u32) {
    assign(range, Some(bin), false);
}

/// Removes what was unmapped while the lock was taken.
#[inline(always)]
pub fn catch_up(recorder: &Recorder, guard: &mut RecursionGuard) {
    if unmapped::has_any() {
        try_assign(recorder, guard, &(0..0), None, false);
    }
}

fn process(recorder: &Recorder) -> Option<&Process> {
    recorder.process(attached::profiled_index()?)
}

fn unmap_later(recorder: &Recorder, range: &Range<usize>) -> bool {
    unmapped::add(range, || _ = process(recorder).map(|it| it.unmappings_wait.store(1, SeqCst)))
}

/// Whatever was listed in the range has gone all the same.
fn miss(recorder: &Recorder, range: &Range<usize>) {
    process(recorder).inspect(|it| it.missed_mappings.store(1, Relaxed));
    if !range.is_empty() {
        unmap_later(recorder, range);
    }
}

fn assign(range: Range<usize>, bin: Option<u32>, is_new: bool) -> Option<u32> {
    let recorder = own_recorder().filter(|_| !range.is_empty())?;
    let done = unless_busy(|guard| retry(|| try_assign(recorder, guard, &range, bin, is_new)));
    done.flatten().unwrap_or_else(|| {
        miss(recorder, &range);
        None
    })
}

/// None if another thread has the lock.
#[inline(never)]
fn try_assign(
    recorder: &Recorder,
    guard: &mut RecursionGuard,
    range: &Range<usize>,
    bin: Option<u32>,
    is_new: bool,
) -> Option<Option<u32>> {
    recorder.try_with_bins(guard, |bins| {
        // After a detach, the list and the waiting ranges may be a later recorder's.
        let process = process(recorder).filter(|_| recorder.has_record())?;
        unmapped::drain(
            || process.unmappings_wait.store(0, SeqCst),
            |range| _ = change(process, bins, range, None, false),
        );
        (!range.is_empty()).then(|| change(process, bins, range.clone(), bin, is_new))?
    })
}

fn change(
    process: &Process,
    bins: &[Bin],
    range: Range<usize>,
    bin: Option<u32>,
    is_new: bool,
) -> Option<u32> {
    let weight = |bytes: u64| Weight { count: 0, bytes: bytes.saturating_mul(Weight::ONE) };
    let (mut earlier, owner) = (None, (attached::profiled_index()? as u32 + 1) | MAPPING_BIN);
    // What a child inherits counts under its parent's stacks.
    let own = |bin: u32| bins.get(bin as usize).filter(|bin| bin.owner.load(Relaxed) == owner);
    let fits =
        list(bin.is_some())?.assign(range.start as u64..range.end as u64, bin, |bin, bytes| {
            earlier = Some(bin);
            own(bin).inspect(|bin| bin.live.subtract(weight(bytes)));
        });
    if !fits {
        process.missed_mappings.store(1, Relaxed);
    }
    if let Some(bin) = bin.and_then(own) {
        let whole = weight(range.len() as u64);
        if is_new {
            bin.allocated.add(Weight { count: Weight::ONE, ..whole });
        }
        if fits {
            bin.live.add(whole);
        }
    }
    earlier
}

fn list(may_create: bool) -> Option<&'static MappingList> {
    // SAFETY: the pointer is null or came from `memory::zeroed`, and is never released.
    let known = unsafe { LIST.load(Acquire).as_ref() };
    let list = known.or_else(|| may_create.then(|| memory::zeroed(1)?.first())?)?;
    LIST.store(core::ptr::from_ref(list).cast_mut(), Release);
    attached::profiled_record()?
        .mapping_list
        .store(core::ptr::from_ref(list).addr() as u64, Relaxed);
    Some(list)
}

/// A list that another thread was changing is of no use.
pub fn after_fork_in_child() {
    if let Some(list) = list(false).filter(|list| list.version.load(Relaxed) % 2 == 1) {
        list.count.store(0, Relaxed);
        list.version.store(0, Relaxed);
    }
}

/// For a list that has been given back, so that the next one is too.
pub fn forget_list() {
    unmapped::drain(|| (), drop);
    MOST_PAUSES.store(FIRST_PAUSES, Relaxed);
    LIST.store(core::ptr::null_mut(), Release);
}
