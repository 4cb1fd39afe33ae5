//! Finding out whether the program has touched a page, without disturbing it.
//!
//! The kernel does the reading, because the program may have protected the page. Untouched memory is
//! still zero, but zeros may be data. So where `malloc` is free to, it leaves markers to overwrite.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use super::ledger::{Density, PAGE_BYTES, Probe, RANGE_BYTES, RANGE_WORDS};
use crate::shim::os::{futex, sandbox, sys};

const MARKER: u32 = 0x9d3c_71e5;
const MARKED_WORDS: usize = 2;

static HAS_OWN_PAGING: AtomicBool = AtomicBool::new(false);

/// Scattered, so that a program's regular pattern cannot hide from it.
fn hash(address: usize) -> usize {
    (address / PAGE_BYTES).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

fn sampled_words(page: usize) -> [usize; 6] {
    // Small integers are zero in the upper half of a word, and round floats in the lower.
    [0x400, 0x92c, 0xe58, 0x274, 0x6b0, 0xbc8]
        .map(|offset| page + (offset + hash(page) % 32 * 8) % PAGE_BYTES)
}

/// # Safety
/// The page is the caller's, and its contents do not matter.
pub unsafe fn mark(page: usize) {
    for word in sampled_words(page).into_iter().take(MARKED_WORDS) {
        // SAFETY: the word is aligned, and lies in the page.
        unsafe { (word as *mut u32).write_volatile(MARKER) };
    }
}

/// Call this when the program opens a `userfaultfd`.
pub fn note_own_paging() {
    HAS_OWN_PAGING.store(true, SeqCst);
}

pub fn has_own_paging() -> bool {
    HAS_OWN_PAGING.load(SeqCst)
}

pub fn is_written(Probe { page, is_marked }: Probe) -> bool {
    // The caller could not ask whether the page is resident, so a read might wait for the program.
    if has_own_paging() && !sandbox::allows(libc::SYS_mincore) {
        return false;
    }
    let (count, before) = if is_marked { (MARKED_WORDS, MARKER) } else { (usize::MAX, 0) };
    sampled_words(page).into_iter().take(count).any(|word| futex::differs(word, before))
}

/// A bit for each 4 KiB, unless a filter may forbid asking.
#[inline(never)]
pub fn resident_in_range(start: usize) -> Option<[u64; RANGE_WORDS]> {
    let mut pages = [0; RANGE_BYTES / PAGE_BYTES];
    let parts = sys::page_size() / PAGE_BYTES;
    let asked = pages.get_mut(..RANGE_BYTES / sys::page_size())?;
    sandbox::unless_any_filter(|| sys::resident_pages(start, asked))?.ok()?;
    if parts > 1 {
        (0..pages.len()).rev().for_each(|part| pages[part] = pages[part / parts]);
    }
    let mut words = [0; RANGE_WORDS];
    for (index, eight) in pages.as_chunks::<8>().0.iter().enumerate() {
        // The product gathers the lowest bit of each byte in its highest byte.
        let bits = (u64::from_le_bytes(*eight) & 0x0101_0101_0101_0101)
            .wrapping_mul(0x0102_0408_1020_4080);
        words[index / 8] |= bits >> 56 << (index % 8 * 8);
    }
    Some(words)
}

pub fn is_resident(address: usize) -> Option<bool> {
    let mut state = [0];
    sandbox::unless_any_filter(|| {
        sys::resident_pages(address & !(sys::page_size() - 1), &mut state)
    })?
    .ok()?;
    Some(state[0] & 1 != 0)
}

pub fn is_blank(address: usize) -> bool {
    let has_zeros = || futex::equals(address, 0) && futex::equals(address + 4, 0);
    is_resident(address).is_some_and(|is_resident| !is_resident || has_zeros())
}

/// Bytes that were sampled, and how many of them had been touched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub touched: usize,
    pub sampled: usize,
}

impl Sample {
    pub fn untouched(self) -> usize {
        self.sampled - self.touched
    }

    pub fn density(self) -> Density {
        Density::of(self.touched, self.sampled)
    }
}

/// One page from each of `count` equal parts of `span`, and the length of a part.
pub fn sampled_pages(span: Range<usize>, count: usize) -> (impl Iterator<Item = usize>, usize) {
    let start = span.start.next_multiple_of(PAGE_BYTES);
    let pages = span.end.saturating_sub(start) / count.max(1) / PAGE_BYTES;
    let parts =
        (0..count).filter(move |_| pages > 0).map(move |part| start + part * pages * PAGE_BYTES);
    (parts.map(move |part| part + ((hash(part) * pages) >> 24) * PAGE_BYTES), pages * PAGE_BYTES)
}

/// What shows that the program has written to a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// What was filled with zeros then passes for untouched.
    Contents,
    Markers,
    /// For a page that cannot be part of a huge one.
    Residency,
}

/// Memory that no ledger knows of.
pub fn of_span(span: Range<usize>, count: usize, evidence: impl Fn(usize) -> Evidence) -> Sample {
    let (pages, length) = sampled_pages(span, count);
    pages.fold(Sample::default(), |sum, page| {
        let is_touched = match (is_resident(page), evidence(page)) {
            // Reading an absent page would map one, or wake the program's own fault handler.
            (Some(false), _) => false,
            (Some(true), Evidence::Residency) => true,
            (_, evidence) => is_written(Probe { page, is_marked: evidence == Evidence::Markers }),
        };
        Sample {
            touched: sum.touched + usize::from(is_touched) * length,
            sampled: sum.sampled + length,
        }
    })
}
