//! The latest addresses that the program has reserved, which it may trim and then open with `mprotect`.
//! That call alone would not show that they are private and anonymous.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Change, KERNEL_PAGE, overlap};

const PAGES_BITS: u32 = 24;

/// The number of its first page, and below that its count of pages. Zero if there is none.
static LATEST: AtomicUsize = AtomicUsize::new(0);

/// Gives zero for one that does not fit in a word.
fn pack(span: &Range<usize>) -> usize {
    let (first, pages) = (span.start / KERNEL_PAGE, span.len().div_ceil(KERNEL_PAGE));
    let fits = pages >> PAGES_BITS == 0 && first >> (usize::BITS - PAGES_BITS) == 0;
    if fits && pages > 0 { first << PAGES_BITS | pages } else { 0 }
}

fn unpack(word: usize) -> Range<usize> {
    let start = (word >> PAGES_BITS) * KERNEL_PAGE;
    start..start + word % (1 << PAGES_BITS) * KERNEL_PAGE
}

/// What is left of `span` if `gone` is one of its ends.
fn trimmed(span: &Range<usize>, gone: &Range<usize>) -> Option<Range<usize>> {
    match (gone.start == span.start, gone.end == span.end) {
        (true, _) => Some(gone.end..span.end),
        (_, true) => Some(span.start..gone.start),
        _ => None,
    }
}

pub fn note(span: Range<usize>) {
    LATEST.store(pack(&span), Relaxed);
}

/// `span` has become readable and writable. Returns whether it is all of the latest reservation.
pub fn note_opened(span: &Range<usize>) -> bool {
    let word = pack(span);
    word != 0 && unpack(word) == *span && LATEST.compare_exchange(word, 0, Relaxed, Relaxed).is_ok()
}

pub fn before(change: Change, span: &Range<usize>) {
    let _ = LATEST.fetch_update(Relaxed, Relaxed, |word| {
        let left = trimmed(&unpack(word), span).filter(|_| change == Change::Unmap);
        overlap(span, &unpack(word)).then(|| left.as_ref().map_or(0, pack))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_end_can_be_trimmed() {
        const START: usize = 0x7000_0000_3000;
        let left = |from: usize, to: usize| {
            let left = trimmed(&(START..START + 0x8000), &(START + from..START + to));
            unpack(left.as_ref().map_or(0, pack))
        };
        assert_eq!(left(0, 0x1000), START + 0x1000..START + 0x8000);
        assert_eq!(left(0x5000, 0x8000), START..START + 0x5000);
        assert_eq!([left(0x1000, 0x2000), left(0, 0x9000)], [0..0, 0..0]);
        assert_eq!(pack(&(START..START + (1 << 40))), 0);
    }
}
