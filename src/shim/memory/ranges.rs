//! What the page manager knows of each 2 MiB range of mimalloc's arenas, and of each slice there.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16};

use super::window;
use crate::shim::mimalloc::layout::{AREA_BYTES, SLICE_BYTES};
use crate::shim::os::sys;

/// One huge page, where small ones are 4 KiB. Where huge pages are larger, the kernel uses one
/// only once all its ranges are advised, so a small heap never gets one.
pub const RANGE_BYTES: usize = 2 << 20;
pub const RANGE_SLICES: usize = RANGE_BYTES / SLICE_BYTES;

/// No page lies in it, and nothing is resident.
pub const EMPTY: u8 = 1;
/// Advised for huge pages. Unless it is empty, all of it is resident or khugepaged will make it so.
pub const HUGE: u8 = 2;
/// Left out of core files.
pub const UNDUMPED: u8 = 4;
/// Parts have been discarded since it was last empty.
pub const SPLIT: u8 = 8;
/// The kernel has refused to discard it, because the program has locked some of it.
pub const LOCKED: u8 = 16;
/// On hugetlb pages, which are never given back.
pub const POOL: u8 = 32;
/// Empty, but resident, because the helper thread has faulted it in.
pub const PREFAULTED: u8 = 64;

#[repr(C)]
pub struct State {
    pub flags: AtomicU8,
    /// Its parts of the accounts of the same names, in slices.
    pub unproven: AtomicU8,
    pub proven: AtomicU8,
    /// What the latest sweep found in the pages that begin here, in KiB.
    pub occupancy: [AtomicU16; 3],
}

impl State {
    pub fn flags(&self) -> u8 {
        self.flags.load(Relaxed)
    }

    /// Each of these returns the flags as they were.
    pub fn set(&self, flags: u8) -> u8 {
        self.flags.fetch_or(flags, Relaxed)
    }

    pub fn clear(&self, flags: u8) -> u8 {
        self.flags.fetch_and(!flags, Relaxed)
    }
}

/// Only a thread that has the slice's page to itself changes this.
#[repr(C)]
pub struct Slice {
    /// A bit for each of its kernel pages that has been discarded between live blocks.
    pub holes: AtomicU16,
    /// In a page's first slice: its live blocks when it was last searched for holes, or zero.
    pub live_when_searched: AtomicU16,
}

#[repr(C)]
struct Area {
    ranges: [State; AREA_BYTES / RANGE_BYTES],
    slices: [Slice; AREA_BYTES / SLICE_BYTES],
}

#[unsafe(link_section = ".bss.tables")]
static AREAS: [AtomicPtr<Area>; window::MAX_BYTES / AREA_BYTES] =
    [const { AtomicPtr::new(core::ptr::null_mut()) }; _];

#[inline(always)]
fn area_at(address: usize) -> Option<&'static Area> {
    // SAFETY: the pointer is null or to zeroed atomics that `cover` mapped for ever.
    unsafe { AREAS.get(window::offset_of(address) / AREA_BYTES)?.load(Acquire).as_ref() }
}

/// Makes room for the state of a new mapping in the window, which begins at the start of an area.
pub fn cover(mapping: Range<usize>) -> sys::Result<()> {
    for start in mapping.step_by(AREA_BYTES) {
        let slot = AREAS.get(window::offset_of(start) / AREA_BYTES).ok_or(libc::ENOMEM)?;
        if slot.load(Relaxed).is_null() {
            let area = sys::map(0, size_of::<Area>(), sys::READ_WRITE, sys::ANONYMOUS)?;
            slot.store(area as *mut Area, Release);
        }
    }
    Ok(())
}

#[inline(always)]
pub fn at(address: usize) -> Option<&'static State> {
    area_at(address)?.ranges.get(address % AREA_BYTES / RANGE_BYTES)
}

/// The start and state of each range that overlaps `span`.
pub fn overlapping(span: Range<usize>) -> impl Iterator<Item = (usize, &'static State)> {
    (span.start / RANGE_BYTES..span.end.div_ceil(RANGE_BYTES))
        .filter_map(|index| Some((index * RANGE_BYTES, at(index * RANGE_BYTES)?)))
}

/// The slices of a page of shared blocks.
pub fn slices(start: usize, bytes: usize) -> Option<&'static [Slice]> {
    area_at(start)?.slices.get(start % AREA_BYTES / SLICE_BYTES..)?.get(..bytes / SLICE_BYTES)
}

/// The states of all ranges, by address.
pub fn all() -> impl Iterator<Item = (usize, &'static State)> {
    overlapping(window::span())
}
