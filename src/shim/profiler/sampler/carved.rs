//! Blocks that an interpreter carves from mappings of its own. They are sampled like `malloc`'s.

use core::sync::atomic::Ordering::Relaxed;

use super::recorder::Recorder;
use super::recursion_guard::{RecursionGuard, unless_busy};
use super::{if_sampled, level, local, own_recorder, poisson};
use crate::protocol::profile::Weight;
use crate::shim::profiler::counters;
use crate::shim::session::attached;

/// Sets its entry apart from that of a block which `malloc` gave to the interpreter.
fn key(block: usize) -> u64 {
    block as u64 | 1
}

/// For a block that could not be passed over.
#[inline(always)]
pub fn sample(block: usize, size: u64) {
    if_sampled(size, |recorder, guard| enter(recorder, guard, block, size));
}

/// For a block that has been picked already.
#[inline(always)]
pub fn record(block: usize, size: u64) {
    own_recorder().inspect(|recorder| _ = unless_busy(|guard| enter(recorder, guard, block, size)));
}

#[inline(always)]
fn enter(recorder: &Recorder, guard: &mut RecursionGuard, block: usize, size: u64) {
    let bytes = estimate(recorder, size);
    add_to_heap(bytes);
    if !recorder.allocated(guard, key(block), size, &local().stack, level) {
        add_to_heap(-bytes);
    }
}

#[inline(always)]
pub fn freeing(recorder: &Recorder, block: usize) {
    #[inline(never)]
    fn retire(recorder: &Recorder, key: u64) {
        unless_busy(|guard| {
            if let Some(block) = recorder.detach(guard, key) {
                recorder.retire(guard, block, level);
                add_to_heap(-estimate(recorder, block.size));
            }
        });
    }
    if !recorder.blocks.surely_lacks(key(block)) && recorder.has_record() {
        retire(recorder, key(block));
    }
}

/// The usable bytes that a sampled block stands for.
fn estimate(recorder: &Recorder, size: u64) -> i64 {
    const ALIGNMENT: u64 = 16;
    let count = poisson::weight(size, recorder.interval).count;
    (count.saturating_mul(size.next_multiple_of(ALIGNMENT)) / Weight::ONE) as i64
}

/// The counters decide when the heap is at its peak, and see no such block themselves.
fn add_to_heap(bytes: i64) {
    counters::held_slot().inspect(|slot| counters::flush(slot));
    if let Some(record) = attached::profiled_record() {
        let live = record.live_bytes.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        record.peak_live_bytes.fetch_max(live, Relaxed);
    }
}
