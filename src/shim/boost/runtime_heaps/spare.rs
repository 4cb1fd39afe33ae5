//! Mapping whole huge pages, and keeping the part that no `mmap` has asked for yet.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{KERNEL_PAGE, budget, huge_ranges};
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::os::sys::{self, Advice};
use crate::shim::os::{futex, sandbox};

/// The start of what is left of a range, or zero. It is all in the budget.
///
/// Each chunk there has a mark in its first and last word. If a program unmaps or replaces memory
/// that it takes to be vacant, the marks go with it, and the chunk is never used or unmapped.
pub struct Spare(AtomicUsize);

impl Spare {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// A zeroed chunk, for which the budget has been charged. `size` is the same in every call.
    pub fn take(&self, size: usize) -> Option<usize> {
        let rest = |start: usize| {
            let next = start + size;
            (start != 0).then_some(if next.is_multiple_of(RANGE_BYTES) { 0 } else { next })
        };
        let start = self.0.fetch_update(AcqRel, Acquire, rest).ok()?;
        let words = marked_words(start, size);
        if !words.iter().all(|&word| futex::equals(word, mark(word))) {
            budget::give_back(size);
            return None;
        }
        // SAFETY: the marks show that the chunk is still ours, and this thread alone took it.
        words.iter().for_each(|&word| unsafe { (word as *mut u32).write_volatile(0) });
        Some(start)
    }

    /// Like [`Self::take`], from new huge pages.
    pub fn refill(&self, size: usize) -> Option<usize> {
        let length = size.max(RANGE_BYTES);
        if !huge_ranges::has_room() || !budget::take(length) {
            return None;
        }
        let Some(start) = sandbox::unless_filtered(|| map_huge(length)).flatten() else {
            budget::give_back(length);
            return None;
        };
        super::note_applied(length);
        if size < length {
            let mut chunk = start + size;
            while chunk < start + length {
                for word in marked_words(chunk, size) {
                    // SAFETY: nobody else has seen the mapping.
                    unsafe { (word as *mut u32).write_volatile(mark(word)) };
                }
                chunk += size;
            }
            // Another thread may have refilled it meanwhile.
            Self(AtomicUsize::new(self.0.swap(start + size, AcqRel))).release(size);
        }
        Some(start)
    }

    pub fn release(&self, size: usize) {
        while self.0.load(Relaxed) != 0 {
            if let Some(start) = self.take(size) {
                huge_ranges::before(super::Change::Unmap, &(start..start + size));
                // SAFETY: the chunk is ours, and the program has never seen it.
                let _ = unsafe { sys::unmap(start, size) };
                budget::give_back(size);
            }
        }
    }
}

fn marked_words(start: usize, size: usize) -> [usize; 2] {
    [start, start + size - size_of::<u32>()]
}

fn mark(word: usize) -> u32 {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 | 1 << 31
}

/// Maps whole ranges and faults them in, so that the advice can end at once.
fn map_huge(length: usize) -> Option<usize> {
    let start = map_aligned(length)?;
    let advise = |advice| sys::advise(start..start + length, advice);
    // Untouched, it joins a neighbour with the same advice. Only then can it do so again afterwards.
    if advise(Advice::NotHuge).and_then(|()| advise(Advice::Huge)).is_err() {
        // SAFETY: nobody has seen the mapping.
        let _ = unsafe { sys::unmap(start, length) };
        return None;
    }
    for range in (0..length / RANGE_BYTES).map(|index| start + index * RANGE_BYTES) {
        // SAFETY: nobody has seen the mapping, which holds zeros already.
        unsafe { (range as *mut u8).write_volatile(0) };
        huge_ranges::add(range, true);
    }
    let _ = advise(Advice::NotHuge);
    Some(start)
}

/// The kernel chooses the place, and so reuses freed addresses.
fn map_aligned(length: usize) -> Option<usize> {
    let map = |length| sys::map(0, length, sys::READ_WRITE, sys::ANONYMOUS).ok();
    // SAFETY: it is given only parts of mappings that nobody has seen.
    let trim = |start, end: usize| _ = unsafe { sys::unmap(start, end - start) };
    let exact = map(length)?;
    if exact.is_multiple_of(RANGE_BYTES) {
        return Some(exact);
    }
    trim(exact, exact + length);
    let padded = length + RANGE_BYTES - KERNEL_PAGE;
    let outer = map(padded)?;
    let start = outer.next_multiple_of(RANGE_BYTES);
    trim(outer, start);
    trim(start + length, outer + padded);
    Some(start)
}
