//! The session of a runner that attached to this process.
//!
//! Threads keep references to their counters for good, and this session ends. So the counters stay
//! in the process's own session, and the record here follows them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI64, AtomicUsize};

use super::mapping::{self, Extension};
use super::{file, record};
use crate::protocol::session::{Capacity, Process, Tally, UNKNOWN_PID, View};
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, File};

pub const BYTES: usize = Capacity::ATTACHED.bytes();

static BASE: AtomicUsize = AtomicUsize::new(0);
static INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);
/// What a forked child starts with: the live bytes, and those in mapped blocks.
static AT_FORK: [AtomicI64; 2] = [const { AtomicI64::new(0) }; 2];

#[inline(always)]
pub fn view() -> Option<View<'static>> {
    let base = BASE.load(Acquire);
    // SAFETY: `join` mapped that much, and the addresses stay mapped for ever.
    (base != 0).then(|| unsafe { View::new(base as *const u8, Capacity::ATTACHED) })
}

#[inline(always)]
pub fn record() -> Option<&'static Process> {
    view()?.processes.get(INDEX.load(Acquire))
}

/// The record that goes with the sampler's tables: the one here, or else the process's own.
#[inline(always)]
pub fn profiled_record() -> Option<&'static Process> {
    if view().is_some() { record() } else { record::own() }
}

pub fn profiled_index() -> Option<usize> {
    if view().is_some() { record().map(|_| INDEX.load(Acquire)) } else { record::index() }
}

/// An empty file for the runner to lay out.
pub fn offer(id: u64) -> sys::Result<File> {
    file::create(format_args!("{id:016x}"))
}

/// Joins the session that the runner has laid out, with the heap's present size.
pub fn join(file: File, live_bytes: u64, mapped_block_bytes: u64) -> sys::Result<Extension> {
    let (file, bytes) = file::sealed(file).ok_or(libc::EBADF)?;
    let length = bytes.checked_sub(BYTES).ok_or(libc::EBADF)?;
    if mapping::view().is_none() {
        mapping::begin_private()?;
        record::begin_late();
    }
    BASE.store(file.map_shared(0, BYTES)?, Release);
    claim([live_bytes as i64, mapped_block_bytes as i64], None);
    Ok(Extension { file, offset: BYTES, length })
}

/// Returns the address of the mapping, which other threads may go on using for a while.
pub fn leave() -> Option<usize> {
    INDEX.store(usize::MAX, Release);
    Some(BASE.swap(0, Release)).filter(|&base| base != 0)
}

pub fn before_fork() {
    if let Some(record) = record() {
        AT_FORK[0].store(record.live_bytes.load(Relaxed), Relaxed);
        AT_FORK[1].store(record.mapped_block_bytes.load(Relaxed), Relaxed);
    }
}

pub fn after_fork_in_child() {
    if let Some(parent) = record() {
        let index = INDEX.swap(usize::MAX, Release);
        claim(AT_FORK.each_ref().map(|bytes| bytes.load(Relaxed)), Some((index, parent)));
    }
}

fn claim([live, mapped]: [i64; 2], parent: Option<(usize, &Process)>) -> Option<()> {
    let view = view()?;
    let index = view.header.processes_claimed.fetch_add(1, Relaxed) as usize;
    let (record, slot) = (view.processes.get(index)?, view.slots.get(index)?);
    if let Some((parent_index, parent)) = parent {
        record::copy_inherited(parent, record);
        record.forked_from.store(parent_index as u32 + 1, Relaxed);
        record.parent.store(parent.pid.load(Relaxed), Relaxed);
    }
    record.live_bytes.store(live, Relaxed);
    record.mapped_block_bytes.store(mapped, Relaxed);
    slot.owner.store(index as u32 + 1, Relaxed);
    view.header.slots_claimed.fetch_max(index as u64 + 1, Relaxed);
    copy_heap_state(record);
    record.pid.store(sandbox::unless_filtered(sys::process_id).unwrap_or(UNKNOWN_PID), Release);
    INDEX.store(index, Release);
    Some(())
}

fn copy_heap_state(to: &Process) -> Option<()> {
    let from = record::own()?;
    to.heap.store(from.heap.load(Relaxed), Relaxed);
    to.used_mimalloc.store(from.used_mimalloc.load(Relaxed), Relaxed);
    to.free_resident_bytes.store(from.free_resident_bytes.load(Relaxed), Relaxed);
    to.returned_bytes.store(from.returned_bytes.load(Relaxed), Relaxed);
    Some(())
}

/// Brings all but the live bytes up to date. Those follow each flush of the counters.
pub fn copy_counts(tally: &Tally) -> Option<()> {
    let slot = view()?.slots.get(INDEX.load(Acquire))?;
    slot.size_classes.iter().zip(tally.size_classes).for_each(|(to, it)| to.store(it, Relaxed));
    slot.reallocations.store(tally.reallocations, Relaxed);
    slot.frees.store(tally.frees, Relaxed);
    slot.bytes_requested.store(tally.bytes_requested, Relaxed);
    copy_heap_state(record()?)
}
