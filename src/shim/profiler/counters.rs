//! Each thread's counters. A slot has one writer at a time, so counting needs no locked instruction.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::protocol::session::{Capacity, PENDING_LIMIT, Process, Slot, Tally, size_class};
use crate::shim::os::thread;
use crate::shim::os::thread_state::Stage;
use crate::shim::session::{self, record};

/// The session's slots that belong to this process, each as its index plus one.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".bss.tables"))]
static OWNED: [AtomicU32; Capacity::ALONE.threads as usize] = [const { AtomicU32::new(0) }; _];
static OWNED_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Marks an entry of [`OWNED`] whose slot no thread holds.
const VACANT: u32 = 1 << 31;

/// The calling thread's slot, if it holds one.
#[inline(always)]
pub fn held_slot() -> Option<&'static Slot> {
    thread::state().counters.slot.get()
}

/// Counts something in the calling thread's slot, which is found first if need be.
#[inline(always)]
pub fn with_slot(allocates: bool, count: impl FnOnce(&Slot)) {
    let Some(slot) = held_slot().or_else(acquire) else { return };
    count(slot);
    if thread::state().counters.borrowings.get() != u8::MAX {
        keep_or_return(allocates);
    }
}

#[cold]
fn acquire() -> Option<&'static Slot> {
    let local = &thread::state().counters;
    match local.stage.get() {
        Stage::Uncounted => return None,
        Stage::SkipOne => {
            local.stage.set(Stage::Running);
            return None;
        }
        Stage::Running | Stage::Ending => {}
    }
    let (record, slots) = (record::own()?, session::view()?.slots);
    let found = take_vacant()
        .or_else(claim)
        .and_then(|(place, number)| Some((place, slots.get(number as usize - 1)?)));
    let Some((place, slot)) = found else {
        record.threads_without_slot.fetch_add(1, Relaxed);
        local.stage.set(Stage::Uncounted);
        return None;
    };
    local.place.set(place as u16);
    local.slot.set(Some(slot));
    Some(slot)
}

fn owned() -> &'static [AtomicU32] {
    OWNED.get(..OWNED_COUNT.load(Acquire)).unwrap_or(&OWNED)
}

fn take_vacant() -> Option<(usize, u32)> {
    let take = |entry: &AtomicU32| {
        entry
            .fetch_update(Acquire, Relaxed, |entry| (entry & VACANT != 0).then_some(entry ^ VACANT))
            .ok()
    };
    owned().iter().enumerate().find_map(|(place, entry)| Some((place, take(entry)? ^ VACANT)))
}

fn claim() -> Option<(usize, u32)> {
    let view = session::view()?;
    let place = OWNED_COUNT.fetch_add(1, Relaxed);
    let entry = OWNED.get(place)?;
    let index = view.header.slots_claimed.fetch_add(1, Relaxed) as usize;
    view.slots.get(index)?.owner.store(record::index()? as u32 + 1, Relaxed);
    entry.store(index as u32 + 1, Release);
    Some((place, index as u32 + 1))
}

/// glibc frees a few blocks in a thread that is past its exit handlers, and a slot taken then
/// would never come back. So a thread keeps one only once it allocates or has freed many blocks.
#[cold]
fn keep_or_return(allocates: bool) {
    let local = &thread::state().counters;
    if local.stage.get() == Stage::Running && (allocates || local.borrowings.get() >= 64) {
        local.borrowings.set(u8::MAX);
        thread::watch_exit();
    } else {
        local.borrowings.set((local.borrowings.get() + 1).min(64));
        return_slot();
    }
}

fn return_slot() {
    let local = &thread::state().counters;
    if let (Some(slot), Some(entry)) =
        (local.slot.take(), OWNED.get(usize::from(local.place.get())))
    {
        flush(slot);
        entry.fetch_or(VACANT, Release);
    }
}

fn give_up_slot(next: Stage) {
    return_slot();
    let local = &thread::state().counters;
    local.borrowings.set(0);
    local.stage.set(next);
}

pub fn end_thread() {
    give_up_slot(Stage::Ending);
}

/// Leaves the calling thread's next call out of the counters.
pub fn skip_next_call() {
    give_up_slot(Stage::SkipOne);
}

#[inline(always)]
fn add(counter: &AtomicU64, amount: usize) {
    counter.store(counter.load(Relaxed).wrapping_add(amount as u64), Relaxed);
}

/// Each of these returns whether the slot must be [flushed](flush).
#[inline(always)]
#[must_use]
pub fn allocated(slot: &Slot, size: usize, usable: usize) -> bool {
    if let Some(class) = slot.size_classes.get(size_class(size)) {
        add(class, 1);
    }
    add(&slot.bytes_requested, size);
    grow(slot, usable as i64)
}

#[inline(always)]
#[must_use]
pub fn reallocated(slot: &Slot, size: usize, old_usable: usize, usable: usize) -> bool {
    add(&slot.reallocations, 1);
    add(&slot.bytes_requested, size);
    let change = usable.wrapping_sub(old_usable) as i64;
    if change >= 0 { grow(slot, change) } else { shrink(slot, -change) }
}

#[inline(always)]
#[must_use]
pub fn freed(slot: &Slot, usable: usize) -> bool {
    add(&slot.frees, 1);
    shrink(slot, usable as i64)
}

#[inline(always)]
fn grow(slot: &Slot, bytes: i64) -> bool {
    let pending = slot.pending_bytes.load(Relaxed).wrapping_add(bytes);
    slot.pending_bytes.store(pending, Relaxed);
    slot.pending_peak.store(slot.pending_peak.load(Relaxed).max(pending), Relaxed);
    pending > PENDING_LIMIT
}

#[inline(always)]
fn shrink(slot: &Slot, bytes: i64) -> bool {
    let pending = slot.pending_bytes.load(Relaxed).wrapping_sub(bytes);
    slot.pending_bytes.store(pending, Relaxed);
    pending < -PENDING_LIMIT
}

/// Moves a slot's pending bytes to its process, and raises the peak if they passed it on the way.
#[cold]
#[inline(never)]
pub fn flush(slot: &Slot) {
    let Some(record) = record::own() else { return };
    let (pending, peak) = (slot.pending_bytes.load(Relaxed), slot.pending_peak.load(Relaxed));
    slot.pending_bytes.store(0, Relaxed);
    slot.pending_peak.store(0, Relaxed);
    add_live_bytes(record, pending, peak);
    #[cfg(target_os = "linux")]
    session::attached::record().inspect(|record| add_live_bytes(record, pending, peak));
}

#[inline(always)]
fn add_live_bytes(record: &Process, pending: i64, peak: i64) {
    let highest = record.live_bytes.fetch_add(pending, Relaxed).wrapping_add(peak);
    if highest > record.peak_live_bytes.load(Relaxed) {
        record.peak_live_bytes.fetch_max(highest, Relaxed);
    }
}

/// The counters of all this process's threads.
pub fn tally() -> Tally {
    let mut tally = Tally::default();
    let slots = session::view().map_or(&[][..], |view| view.slots);
    let indices = owned().iter().filter_map(|entry| (entry.load(Acquire) & !VACANT).checked_sub(1));
    indices.filter_map(|index| slots.get(index as usize)).for_each(|slot| tally.add(slot));
    tally
}

pub fn before_fork() {
    if session::is_counting() && !session::is_private() {
        record::before_fork(record::own().map_or(0, |record| tally().live_bytes(record)));
    }
}

/// The inherited slots are still the parent's, so the child forgets them.
///
/// # Safety
/// This is the only thread of a new child, and no call that is counting will resume.
pub unsafe fn after_fork_in_child() {
    if session::is_counting() && !session::is_private() {
        thread::state().counters.slot.set(None);
        give_up_slot(Stage::Running);
        owned().iter().for_each(|entry| entry.store(0, Relaxed));
        OWNED_COUNT.store(0, Release);
        // SAFETY: the thread's slot was the only reference that is kept.
        unsafe { record::after_fork_in_child() };
    }
}
