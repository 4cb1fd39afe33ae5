//! Heaps of small chunks, each trimmed from a larger mapping so that it is aligned.
//!
//! They lie where no huge page can serve them. But one call that populates a chunk costs less than a
//! fault for each page, so that is done while earlier chunks turn out to have been filled.

use core::ops::{Range, RangeInclusive};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::residency::Probe;
use super::{Change, KERNEL_PAGE, budget, covers, overlap};
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

const SIZES: RangeInclusive<usize> = 16 << 10..=1 << 20;
/// What must be found filled before anything is populated.
const LEAST_FILLED: usize = 512 << 10;
/// The most that may be populated and not yet found filled.
const MOST_UNPROVEN: usize = 4 << 20;

/// The latest mapping, as far as it has been trimmed: a packed [`Mapping`], or zero.
static LATEST: AtomicUsize = AtomicUsize::new(0);
/// Chunks that have not been found filled, packed likewise.
static CHUNKS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
/// How many have been noted, and the slot of the last.
static NOTED: AtomicUsize = AtomicUsize::new(0);
static LAST_SLOT: AtomicUsize = AtomicUsize::new(0);
/// Found filled, less what was populated and then freed without that.
static FILLED: AtomicUsize = AtomicUsize::new(0);
static UNPROVEN: AtomicUsize = AtomicUsize::new(0);
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Mapping {
    start: usize,
    length: usize,
    /// For [`LATEST`], that it is readable and writable. For a chunk, that it was populated.
    is_ready: bool,
}

impl Mapping {
    const PAGES_BITS: u32 = 24;

    /// Gives zero for one that does not fit in a word.
    fn pack(self) -> usize {
        let (first, pages) = (self.start / KERNEL_PAGE, self.length / KERNEL_PAGE);
        let fits = pages >> Self::PAGES_BITS == 0 && first >> (63 - Self::PAGES_BITS) == 0;
        let word = (first << Self::PAGES_BITS | pages) << 1 | usize::from(self.is_ready);
        if fits && pages > 0 { word } else { 0 }
    }

    fn unpack(word: usize) -> Self {
        Self {
            start: (word >> (Self::PAGES_BITS + 1)) * KERNEL_PAGE,
            length: (word >> 1) % (1 << Self::PAGES_BITS) * KERNEL_PAGE,
            is_ready: word & 1 != 0,
        }
    }

    fn span(self) -> Range<usize> {
        self.start..self.start + self.length
    }

    fn is_chunk(self) -> bool {
        SIZES.contains(&self.length)
            && self.length.is_power_of_two()
            && self.start.is_multiple_of(self.length)
    }

    /// What is left if `gone` is one of its ends.
    fn without(self, gone: &Range<usize>) -> Option<Self> {
        let length = self.length.checked_sub(gone.len())?;
        let start = if gone.start == self.start { gone.end } else { self.start };
        (gone.start == self.start || gone.end == self.span().end).then_some(Self {
            start,
            length,
            ..self
        })
    }
}

/// `span` is private and anonymous, and either readable and writable or not accessible at all.
pub fn note_mapped(span: Range<usize>, is_accessible: bool) {
    let length = span.len().next_multiple_of(KERNEL_PAGE);
    LATEST.store(Mapping { start: span.start, length, is_ready: is_accessible }.pack(), Relaxed);
}

/// `span` has become readable and writable. Returns whether it is all of the latest mapping.
pub fn note_opened(span: Range<usize>) -> bool {
    let opened = Mapping { start: span.start, length: span.len(), is_ready: false };
    let is_latest = opened.pack() != 0
        && opened.span() == Mapping::unpack(opened.pack()).span()
        && LATEST.compare_exchange(opened.pack(), 0, Relaxed, Relaxed).is_ok();
    if is_latest && opened.is_chunk() {
        note_chunk(opened);
    }
    is_latest
}

pub fn before(change: Change, span: &Range<usize>) {
    if NOTED.load(Relaxed) != 0 {
        forget_chunks(change, span);
    }
    let latest = Mapping::unpack(LATEST.load(Relaxed));
    if !overlap(span, &latest.span()) {
        return;
    }
    let left = latest.without(span).filter(|_| change == Change::Unmap);
    // Alignment never takes more than the chunk's own size at once.
    let chunk = left.filter(|it| it.is_ready && it.is_chunk() && span.len() <= it.length);
    let next = left.filter(|_| chunk.is_none()).map_or(0, Mapping::pack);
    if LATEST.compare_exchange(latest.pack(), next, Relaxed, Relaxed).is_ok() {
        chunk.into_iter().for_each(note_chunk);
    }
}

fn forget_chunks(change: Change, span: &Range<usize>) {
    for slot in &CHUNKS {
        let chunk = Mapping::unpack(slot.load(Relaxed));
        // One that is partly freed can still be measured, or be freed in full.
        let goes = overlap(span, &chunk.span())
            && (change == Change::Remap || change.frees_pages() && covers(span, &chunk.span()));
        if goes && super::may_sample() {
            prove(slot);
        }
        if goes && vacate(slot, chunk) && chunk.is_ready {
            let less = |filled: usize| Some(filled.saturating_sub(2 * chunk.length));
            let _ = FILLED.fetch_update(Relaxed, Relaxed, less);
        }
    }
}

fn vacate(slot: &AtomicUsize, chunk: Mapping) -> bool {
    let is_vacated = slot.compare_exchange(chunk.pack(), 0, Relaxed, Relaxed).is_ok();
    if is_vacated && chunk.is_ready {
        UNPROVEN.fetch_sub(chunk.length, Relaxed);
        budget::give_back(chunk.length);
    }
    is_vacated
}

/// Takes the chunk in `slot` off the table if it has been filled.
fn prove(slot: &AtomicUsize) {
    let chunk = Mapping::unpack(slot.load(Relaxed));
    let samples = (chunk.length >> 16).clamp(1, 4);
    // From the end, where one that is still being filled fails at once.
    if chunk.length > 0
        && budget::samples(&Probe::for_caller(), chunk.span(), samples).rev().all(|it| it)
        && vacate(slot, chunk)
    {
        let more = |filled: usize| Some((filled + chunk.length).min(MOST_UNPROVEN));
        let _ = FILLED.fetch_update(Relaxed, Relaxed, more);
    }
}

fn note_chunk(chunk: Mapping) {
    if IS_REFUSED.load(Relaxed) || !super::is_allowed() {
        return;
    }
    // A collector may map many at once and fill them later, so older ones get their turn too.
    let turn = NOTED.fetch_add(1, Relaxed) % CHUNKS.len();
    let in_turn = || CHUNKS.iter().enumerate().cycle().skip(turn).take(CHUNKS.len());
    CHUNKS.get(LAST_SLOT.load(Relaxed)).inspect(|slot| prove(slot));
    in_turn().filter(|(_, slot)| slot.load(Relaxed) != 0).take(2).for_each(|(_, it)| prove(it));

    let filled = Some(FILLED.load(Relaxed)).filter(|&filled| filled >= LEAST_FILLED).unwrap_or(0);
    let is_ready = UNPROVEN.load(Relaxed) + chunk.length <= filled && budget::take(chunk.length);
    let chunk = Mapping { is_ready, ..chunk };
    if is_ready {
        UNPROVEN.fetch_add(chunk.length, Relaxed);
    }
    // A chunk that was not populated gives up its slot.
    let take = |word| (!Mapping::unpack(word).is_ready).then_some(chunk.pack());
    match in_turn().find(|(_, slot)| slot.fetch_update(Relaxed, Relaxed, take).is_ok()) {
        Some((index, _)) => {
            LAST_SLOT.store(index, Relaxed);
            if is_ready {
                populate(chunk.span());
            }
        }
        None => _ = vacate(&AtomicUsize::new(chunk.pack()), chunk),
    }
}

/// The pages are private and anonymous, and are about to be written to.
pub fn populate(span: Range<usize>) {
    if IS_REFUSED.load(Relaxed) {
        return;
    }
    match sandbox::unless_filtered(|| sys::advise(span.clone(), Advice::Populate)) {
        Some(Ok(())) => super::note_applied(span.len()),
        Some(Err(libc::EINVAL | libc::EPERM | libc::ENOSYS)) => IS_REFUSED.store(true, Relaxed),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_end_can_be_trimmed() {
        let mapping = Mapping { start: 0x7000_0000_3000, length: 0x8000, is_ready: true };
        let left = |from: usize, to: usize| {
            let left = mapping.without(&(mapping.start + from..mapping.start + to))?;
            Some((left.start - mapping.start, left.length))
        };
        assert_eq!(left(0, 0x1000), Some((0x1000, 0x7000)));
        assert_eq!(left(0x5000, 0x8000), Some((0, 0x5000)));
        assert_eq!([left(0x1000, 0x2000), left(0, 0x9000)], [None, None]);
        assert!(Mapping::unpack(mapping.pack()) == mapping);
        assert_eq!(Mapping { length: 1 << 40, ..mapping }.pack(), 0);
    }
}
