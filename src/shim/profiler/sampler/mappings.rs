//! Recording the program's own anonymous mappings, each with its stack. None is left to chance.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::memory::{self, Zeroable};
use super::recorder::Recorder;
use super::recursion_guard::unless_busy;
use super::{local, own_recorder};
use crate::protocol::mappings::{ARENA, MAPPING_BIN, MappingList};
use crate::protocol::profile::{Bin, Weight};
use crate::shim::os::futex;
use crate::shim::session::attached;

// SAFETY: it holds only integers.
unsafe impl Zeroable for MappingList {}

/// Mapped when it is first needed. The sampler's lock guards it.
static LIST: AtomicPtr<MappingList> = AtomicPtr::new(core::ptr::null_mut());

/// A garbage collector maps memory while it has the other threads stopped, perhaps one of them with
/// the sampler's lock. Then the call goes unrecorded.
fn unblocked_recorder() -> Option<&'static Recorder> {
    const MOST_PAUSES: usize = 2000;
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    let recorder = own_recorder().filter(|_| !local().busy.get())?;
    let pauses = if HAS_GIVEN_UP.load(Relaxed) { 0 } else { MOST_PAUSES };
    let is_unlocked_later = |_| {
        futex::pause();
        recorder.is_unlocked()
    };
    let is_unlocked = recorder.is_unlocked() || (0..pauses).any(is_unlocked_later);
    HAS_GIVEN_UP.store(!is_unlocked, Relaxed);
    is_unlocked.then_some(recorder)
}

/// Call this after the kernel has mapped the range.
#[inline(never)]
pub fn mapped(range: Range<usize>) {
    if let Some(recorder) = unblocked_recorder() {
        let bin = unless_busy(|guard| recorder.mapping_bin(guard, &local().stack));
        assign(range, bin.flatten(), true);
    }
}

/// Call this before the kernel unmaps the range, which lets another thread have it.
/// Returns the bin that some of it belonged to.
pub fn unmapping(range: Range<usize>) -> Option<u32> {
    assign(range, None, false)
}

/// For a mapping from which blocks are carved that count as live bytes.
pub fn allocator_arena(range: Range<usize>) {
    assign(range, Some(ARENA), false);
}

/// Undoes [`unmapping`].
pub fn kept(range: Range<usize>, bin: u32) {
    assign(range, Some(bin), false);
}

fn assign(range: Range<usize>, bin: Option<u32>, is_new: bool) -> Option<u32> {
    let recorder = unblocked_recorder().filter(|_| !range.is_empty())?;
    let weight = |bytes: u64| Weight { count: 0, bytes: bytes.saturating_mul(Weight::ONE) };
    let change = |bins: &[Bin]| {
        let (mut earlier, owner) = (None, (attached::profiled_index()? as u32 + 1) | MAPPING_BIN);
        // What a child inherits counts under its parent's stacks.
        let own = |bin: u32| bins.get(bin as usize).filter(|bin| bin.owner.load(Relaxed) == owner);
        let fits =
            list(bin.is_some())?.assign(range.start as u64..range.end as u64, bin, |bin, bytes| {
                earlier = Some(bin);
                own(bin).inspect(|bin| bin.live.subtract(weight(bytes)));
            });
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
    };
    unless_busy(|guard| recorder.with_bins(guard, change))?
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
    LIST.store(core::ptr::null_mut(), Release);
}
