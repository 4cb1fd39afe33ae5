//! This process's record in its session, through which it tells the runner what happened.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32};

use super::mapping;
use crate::protocol::boost::{Boost, Outcome};
use crate::protocol::session::{HeapState, Obstacle, Process, UNKNOWN_PID};
use crate::shim::os::environment::Environment;
use crate::shim::os::{sandbox, sys};

/// One more than the record's index; zero if there is none.
static NUMBER: AtomicU32 = AtomicU32::new(0);

/// The heap's state, and whether mimalloc has ever served, for a record that begins late.
static HEAP: [AtomicU8; 2] = [const { AtomicU8::new(0) }; 2];

/// What a forked child starts from. The parent's record will not do: it goes on changing.
// SAFETY: zeros are valid atomic integers.
static FORK_TEMPLATE: Process = unsafe { core::mem::zeroed() };

/// The index of this process's record in the session.
pub fn index() -> Option<usize> {
    (NUMBER.load(Acquire) as usize).checked_sub(1)
}

pub fn own() -> Option<&'static Process> {
    mapping::view()?.processes.get(index()?)
}

/// Claims the record of a program that has just been executed.
pub fn begin(environment: Environment, heap: HeapState, is_shadowed: bool) {
    let words = environment.arguments().flat_map(|word| [&b" "[..], word]).skip(1);
    FORK_TEMPLATE
        .command
        .iter()
        .zip(words.flatten())
        .for_each(|(to, &byte)| to.store(byte, Relaxed));
    FORK_TEMPLATE.heap.store(heap as u8, Relaxed);
    FORK_TEMPLATE.shadowed.store(is_shadowed.into(), Relaxed);
    claim();
}

pub fn before_fork(live_bytes: u64) {
    if let Some(record) = own() {
        copy_inherited(record, &FORK_TEMPLATE);
        FORK_TEMPLATE.parent.store(record.pid.load(Relaxed), Relaxed);
        FORK_TEMPLATE.mapped_block_bytes.store(record.mapped_block_bytes.load(Relaxed), Relaxed);
    }
    FORK_TEMPLATE.forked_from.store(NUMBER.load(Relaxed), Relaxed);
    FORK_TEMPLATE.live_bytes.store(live_bytes as i64, Relaxed);
}

/// Claims a forked child's record, in a session of its own if there is no runner.
///
/// # Safety
/// No reference into the parent's session is used again.
pub unsafe fn after_fork_in_child() {
    NUMBER.store(0, Release);
    if mapping::is_alone() {
        // SAFETY: passed on to the caller.
        unsafe { mapping::leave_alone() };
        mapping::begin_alone();
    }
    claim();
}

pub(super) fn copy_inherited(from: &Process, to: &Process) {
    let copy = |from: &AtomicU8, to: &AtomicU8| to.store(from.load(Relaxed), Relaxed);
    copy(&from.heap, &to.heap);
    copy(&from.used_mimalloc, &to.used_mimalloc);
    copy(&from.obstacles, &to.obstacles);
    copy(&from.shadowed, &to.shadowed);
    from.command.iter().zip(&to.command).for_each(|(from, to)| copy(from, to));
    from.boosts.iter().zip(&to.boosts).for_each(|(from, to)| copy(&from.outcome, &to.outcome));
}

fn claim() -> Option<()> {
    let view = mapping::view()?;
    let index = view.header.processes_claimed.fetch_add(1, Relaxed) as usize;
    let record = view.processes.get(index)?;
    copy_inherited(&FORK_TEMPLATE, record);
    record.forked_from.store(FORK_TEMPLATE.forked_from.load(Relaxed), Relaxed);
    record.live_bytes.store(FORK_TEMPLATE.live_bytes.load(Relaxed), Relaxed);
    record.mapped_block_bytes.store(FORK_TEMPLATE.mapped_block_bytes.load(Relaxed), Relaxed);
    let ids = sandbox::unless_filtered(|| (sys::process_id(), sys::parent_process_id()));
    let (pid, parent) = ids.unwrap_or((UNKNOWN_PID, 0));
    // A daemon's parent may have exited already, so what it noted is better than the kernel's.
    let forked_by = FORK_TEMPLATE.parent.load(Relaxed);
    record.parent.store(if forked_by == 0 { parent } else { forked_by }, Relaxed);
    record.pid.store(pid, Release);
    NUMBER.store(index as u32 + 1, Release);
    Some(())
}

/// Claims a record long after load.
#[cfg(target_os = "linux")]
pub fn begin_late() {
    FORK_TEMPLATE.forked_from.store(0, Relaxed);
    claim();
    if let Some(record) = own() {
        record.heap.store(HEAP[0].load(Relaxed), Relaxed);
        record.used_mimalloc.store(HEAP[1].load(Relaxed), Relaxed);
    }
}

pub fn heap(state: HeapState) {
    HEAP[0].store(state as u8, Relaxed);
    HEAP[1].fetch_or((state == HeapState::Mimalloc).into(), Relaxed);
    if let Some(record) = own() {
        record.heap.store(state as u8, Relaxed);
        record.used_mimalloc.fetch_or((state == HeapState::Mimalloc).into(), Relaxed);
    }
}

/// Notes the route that a free has taken. It stores only once, since threads share the record.
pub fn zone_model(route: u8) {
    if let Some(record) = own().filter(|record| record.zone_model.load(Relaxed) != route) {
        record.zone_model.store(route, Relaxed);
    }
}

pub fn free_resident(bytes: usize) {
    own().inspect(|record| record.free_resident_bytes.store(bytes as u64, Relaxed));
}

pub fn returned(bytes: usize) {
    own().inspect(|record| _ = record.returned_bytes.fetch_add(bytes as u64, Relaxed));
}

pub fn ran_thread() {
    own().inspect(|record| record.ran_thread.store(1, Relaxed));
}

pub fn obstacle(obstacle: Obstacle) {
    if let Some(record) = own() {
        record.obstacles.fetch_or(1 << obstacle as u8, Relaxed);
    }
}

/// Says what a boost did. The amounts add to any that were reported before.
pub fn boost(boost: Boost, outcome: Outcome, amount: u64, private_bytes: u64) {
    if let Some(entry) = own().and_then(|record| record.boosts.get(boost as usize)) {
        entry.outcome.store(outcome as u8, Relaxed);
        entry.amount.fetch_add(amount, Relaxed);
        entry.private_bytes.fetch_add(private_bytes, Relaxed);
    }
}

/// Notes the process's memory as it exits, since a short life can fall between the runner's looks.
pub fn final_memory() {
    let Some(record) = own() else { return };
    record.exited.store(1, Relaxed);
    sandbox::unless_filtered(|| {
        let (peak_resident_bytes, residency) = sys::own_memory();
        record.final_peak_resident_bytes.store(peak_resident_bytes, Relaxed);
        record.final_anonymous_bytes.store(residency.anonymous_bytes, Relaxed);
        record.final_huge_bytes.store(residency.huge_bytes, Relaxed);
    });
}

const _: () = assert!(Obstacle::ALL.len() <= 8);
