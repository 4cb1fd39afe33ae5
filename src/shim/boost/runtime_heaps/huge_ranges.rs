//! The ranges that this boost gave a huge page, and which eighths of each are still mapped.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{Change, KERNEL_PAGE, covers, overlap};
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

/// At worst a range is four mappings, of the 65,530 that a process may have.
const MOST_RANGES: usize = 4096;
const SLOT_COUNT: usize = 4 * MOST_RANGES;
const EIGHTH: usize = RANGE_BYTES / 8;

// A slot holds these bits, and above them the part of the address that its index does not give.
const MAPPED: u32 = 0xff;
const UNSPLIT: u32 = 0x100;
const CHUNKS: u32 = 0x200;
const TAG_SHIFT: u32 = 10;

#[unsafe(link_section = ".bss.tables")]
static SLOTS: [AtomicU32; SLOT_COUNT] = [const { AtomicU32::new(0) }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn has_room() -> bool {
    COUNT.load(Relaxed) < MOST_RANGES
}

pub fn add(start: usize, holds_chunks: bool) {
    let number = start / RANGE_BYTES;
    let kind = if holds_chunks { CHUNKS } else { 0 };
    let value = ((number / SLOT_COUNT) as u32) << TAG_SHIFT | kind | UNSPLIT | MAPPED;
    if SLOTS[number % SLOT_COUNT].swap(value, Relaxed) == 0 {
        COUNT.fetch_add(1, Relaxed);
    }
}

/// Whether `address` lies in a chunk that is still mapped, and so has the advice `MADV_NOHUGEPAGE`.
pub fn is_chunk(address: usize) -> bool {
    let number = address / RANGE_BYTES;
    let value = SLOTS[number % SLOT_COUNT].load(Relaxed);
    let is_mapped = value >> (address % RANGE_BYTES / EIGHTH) & 1 != 0;
    is_mapped && value & CHUNKS != 0 && (value >> TAG_SHIFT) as usize == number / SLOT_COUNT
}

pub fn before(change: Change, span: &Range<usize>) {
    if !change.frees_pages() || COUNT.load(Relaxed) == 0 {
        return;
    }
    let numbers = span.start / RANGE_BYTES..span.end.div_ceil(RANGE_BYTES);
    for index in numbers.take(SLOT_COUNT).map(|number| number % SLOT_COUNT) {
        let range_of = |value: u32| {
            let start = ((value >> TAG_SHIFT) as usize * SLOT_COUNT + index) * RANGE_BYTES;
            start..start + RANGE_BYTES
        };
        let after = |value: u32| {
            let range = range_of(value);
            let gone = if change == Change::Unmap { eighths_in(span, range.start) } else { 0 };
            let is_left = value & MAPPED & !gone != 0;
            (value != 0 && overlap(span, &range)).then_some(if is_left {
                value & !gone & !UNSPLIT
            } else {
                0
            })
        };
        let Ok(value) = SLOTS[index].fetch_update(Relaxed, Relaxed, after) else { continue };
        if after(value) == Some(0) {
            COUNT.fetch_sub(1, Relaxed);
        }
        // The kernel would keep the whole huge page until memory ran short.
        if value & UNSPLIT != 0 && !covers(span, &range_of(value)) {
            let page = span.start.max(range_of(value).start);
            sandbox::unless_filtered(|| sys::advise(page..page + KERNEL_PAGE, Advice::Cold));
        }
    }
}

/// The eighths of the range at `start` whose first page lies in `span`.
fn eighths_in(span: &Range<usize>, start: usize) -> u32 {
    (0..8).filter(|eighth| span.contains(&(start + eighth * EIGHTH))).map(|it| 1 << it).sum()
}
