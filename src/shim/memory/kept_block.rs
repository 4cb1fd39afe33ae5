//! One freed block of 32 MiB or more, kept for a program that keeps allocating and filling such blocks.
//!
//! To glibc it is still in use. What stays resident of it counts as risk.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::accounts::{self, ACCOUNTS};
use super::ledger::RANGE_BYTES;
use super::{discard, transparent, window};
use crate::shim::loader::next_allocator;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

/// Of a longer block too little could stay for that to help.
pub const MOST_BYTES: usize = 128 << 20;

/// Set in the word below once a round has seen the block.
const SEEN: usize = 1 << 16;

/// Stands in for the block while its pages are discarded, so that no other takes its place.
const BUSY: usize = 1 << 17;

/// A [`Kept`], or zero.
static KEPT: AtomicUsize = AtomicUsize::new(0);

/// All three are multiples of [`RANGE_BYTES`].
#[derive(Clone, Copy)]
pub struct Kept {
    pub block: usize,
    pub length: usize,
    /// This much is advised for huge pages, and the rest is untouched.
    pub resident: usize,
}

impl Kept {
    fn pack(self) -> usize {
        self.block | (self.length / RANGE_BYTES) << 8 | (self.resident / RANGE_BYTES)
    }

    fn unpack(word: usize) -> Self {
        let bytes = |shift: u32| (word >> shift & 0xff) * RANGE_BYTES;
        Self { block: word & !(RANGE_BYTES - 1), length: bytes(8), resident: bytes(0) }
    }

    fn free(self) {
        if let Some(free) = next_allocator::FREE.next() {
            // SAFETY: the program has given the block up, and only one thread takes it from here.
            unsafe { free(self.block as _) }
        }
    }
}

/// Returns whether the block has been taken, so that the caller must not free it.
///
/// # Safety
/// The block is glibc's, has `own_mapping` to itself, and is not used again.
pub unsafe fn offer(block: usize, usable: usize, own_mapping: Range<usize>) -> bool {
    let length = usable & !(RANGE_BYTES - 1);
    let is_wanted = block.is_multiple_of(RANGE_BYTES)
        && length <= MOST_BYTES
        && KEPT.load(Relaxed) == 0
        && discard::is_heeded()
        && !commits_strictly()
        && window::limits_allow(0)
        && window::is_unlimited();
    // Unmapping would undo whatever the program has done to the block: protected it, locked it or
    // mapped over it. glibc's header is on a page of its own, so any of that has split the mapping.
    let is_as_new = || {
        let _ = sys::advise(own_mapping.clone(), Advice::RemoveGuards);
        sys::advise(own_mapping.clone(), Advice::NotHuge).is_ok()
            && sys::is_one_mapping(own_mapping.clone())
    };
    if !is_wanted || sandbox::unless_filtered(is_as_new) != Some(true) {
        return false;
    }
    let resident = length.min(accounts::budget().allowance_in_loop() & !(RANGE_BYTES - 1));
    // SAFETY: the block has been given up, and glibc keeps nothing after it.
    let is_trimmed = unsafe { discard::discard(block + resident..own_mapping.end) };
    let kept = Kept { block, length, resident };
    if !is_trimmed || !transparent::make_huge(block..block + resident) {
        return false;
    }
    ACCOUNTS.risk.add(resident);
    let is_kept = KEPT.compare_exchange(0, kept.pack(), AcqRel, Relaxed).is_ok();
    if !is_kept {
        ACCOUNTS.risk.subtract(resident);
    }
    is_kept
}

/// Under strict overcommit, a kept block would count against every other process.
fn commits_strictly() -> bool {
    let read = || sys::read_file(c"/proc/sys/vm/overcommit_memory", &mut [0; 2]) == Ok(b"2\n");
    sandbox::unless_filtered(read).unwrap_or(true)
}

fn replace(word: usize) -> Option<Kept> {
    let replace = |old: usize| (old >= RANGE_BYTES).then_some(word);
    let kept = Kept::unpack(KEPT.fetch_update(AcqRel, Acquire, replace).ok()?);
    ACCOUNTS.risk.subtract(kept.resident);
    Some(kept)
}

/// The block, if it suits a request of `size`. Otherwise it is released.
pub fn take(size: usize) -> Option<Kept> {
    let kept = replace(0)?;
    let suits = size <= kept.length && kept.length / 2 <= size;
    if !suits {
        kept.free();
    }
    suits.then_some(kept)
}

/// Gives it back to the kernel, and returns how much of it was resident.
pub fn release() -> usize {
    replace(0).inspect(|kept| kept.free()).map_or(0, |kept| kept.resident)
}

/// Call this once in a period. It may be the background thread, which cannot call glibc, so the
/// block stays kept with nothing resident.
pub fn release_if_unused() {
    let seen = |word| (Kept::unpack(word).resident != 0).then_some(word | SEEN);
    if KEPT.fetch_update(AcqRel, Acquire, seen).is_ok_and(|before| before & SEEN != 0) {
        discard();
    }
}

/// Like [`release`], for any thread.
pub fn discard() -> Option<()> {
    let kept = replace(BUSY)?;
    transparent::make_small(kept.block..kept.block + kept.resident);
    // SAFETY: the program has given the block up, and only one thread takes it from here.
    unsafe { discard::discard(kept.block..kept.block + kept.resident) };
    KEPT.store(Kept { resident: 0, ..kept }.pack(), Release);
    Some(())
}

/// A second `free` then fails as it does on glibc, instead of leaving an unmapped block here.
pub fn release_if_freed_again(block: usize) {
    if Kept::unpack(KEPT.load(Relaxed)).block == block {
        release();
    }
}

pub fn resident() -> usize {
    Kept::unpack(KEPT.load(Relaxed)).resident
}
