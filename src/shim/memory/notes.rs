//! What the page manager remembers of each slice, and of each range of slices.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16};

use super::accounts::ACCOUNTS;
use super::ledger::holes::Holes;
use super::ledger::{NOTES_OFFSET, RANGE_BYTES};
use super::window::{self, SLICES};
use crate::shim::mimalloc::layout::{AREA_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;

pub struct SliceNote {
    /// A bit for each kernel page that has been discarded.
    pub holes: AtomicU16,
    /// The count of live blocks when it was last searched for holes, or zero.
    pub live_when_searched: AtomicU16,
    /// None of it was resident when mimalloc took it.
    pub was_absent: AtomicBool,
}

/// Call this when mimalloc takes a slice.
///
/// # Safety
/// `start` is that slice's.
pub unsafe fn note_taken(start: usize, is_absent: bool) {
    // SAFETY: passed on to the caller.
    let was_absent = &unsafe { of_slice(start) }.was_absent;
    // Reading first keeps most notes from ever being resident.
    if was_absent.load(Relaxed) != is_absent {
        was_absent.store(is_absent, Relaxed);
    }
    let unswept = &SliceRange(start).note().unswept;
    if usize::from(unswept.load(Relaxed)) << 10 < RANGE_BYTES {
        unswept.fetch_add((SLICE_BYTES >> 10) as u16, Relaxed);
        ACCOUNTS.unswept.add(SLICE_BYTES);
    }
}

impl SliceNote {
    pub fn holes(&self) -> Holes {
        Holes { bits: self.holes.load(Relaxed), shift: sys::page_size().trailing_zeros() }
    }

    /// Call this when the holes of the slice at `start` are no longer such. Returns them.
    pub fn forget_holes(&self, start: usize) -> Holes {
        let holes = self.holes();
        if self.live_when_searched.load(Relaxed) == 0 {
            return holes;
        }
        self.live_when_searched.store(0, Relaxed);
        self.holes.store(0, Relaxed);
        let bytes = holes.bytes();
        // The next sweep may be far off.
        let less = |kib: u16| Some(kib.saturating_sub((bytes >> 10) as u16));
        let before =
            SliceRange(start).note().in_holes.fetch_update(Relaxed, Relaxed, less).unwrap_or(0);
        ACCOUNTS.in_holes.subtract(bytes.min(usize::from(before) << 10));
        holes
    }
}

/// Sizes are in KiB.
pub struct RangeNote {
    /// Its parts of the accounts of the same names.
    pub between_blocks: AtomicU16,
    pub in_holes: AtomicU16,
    pub unbegun: AtomicU16,
    pub unswept: AtomicU16,
    /// Its live bytes when it last changed much, and the periods since then.
    pub live: AtomicU16,
    pub calm_periods: AtomicU8,
}

struct Notes {
    ranges: [RangeNote; AREA_BYTES / RANGE_BYTES],
    slices: [SliceNote; AREA_BYTES / SLICE_BYTES],
}

const _: () = assert!(size_of::<Notes>() <= SLICE_BYTES);

/// An aligned range of the slices' region, which has been mapped.
#[derive(Clone, Copy)]
pub struct SliceRange(usize);

impl SliceRange {
    pub fn numbered(index: usize) -> Option<Self> {
        let extent = window::extent(SLICES);
        (index < extent.len() / RANGE_BYTES).then(|| Self(extent.start + index * RANGE_BYTES))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(Self::numbered)
    }

    pub fn start(self) -> usize {
        self.0
    }

    /// Other threads may be changing them.
    pub fn pages(self) -> impl Iterator<Item = Page> {
        let slices = (self.0..self.0 + RANGE_BYTES).step_by(SLICE_BYTES);
        // SAFETY: an area's records are mapped with its first range, and are never unmapped.
        slices.filter_map(|slice| unsafe { Page::starting_at(slice) })
    }

    pub fn note(self) -> &'static RangeNote {
        // SAFETY: the range has been mapped.
        &unsafe { notes_for(self.0) }.ranges[self.0 % AREA_BYTES / RANGE_BYTES]
    }
}

/// # Safety
/// `address` is in the mapped part of the slices' region.
unsafe fn notes_for(address: usize) -> &'static Notes {
    // SAFETY: the ledger sets this slice of each area aside for good, and zeros are valid atomics.
    unsafe { &*(((address & !(AREA_BYTES - 1)) + NOTES_OFFSET) as *const Notes) }
}

/// # Safety
/// `start` is that of a slice.
pub unsafe fn of_slice(start: usize) -> &'static SliceNote {
    // SAFETY: passed on to the caller.
    &unsafe { notes_for(start) }.slices[start % AREA_BYTES / SLICE_BYTES]
}

pub fn of_page(page: Page) -> &'static SliceNote {
    // SAFETY: every page is a slice.
    unsafe { of_slice(page.start()) }
}
