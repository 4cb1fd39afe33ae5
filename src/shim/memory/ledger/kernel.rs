//! All that the ledger asks of the kernel. Tests put a model in its place.

use core::ops::Range;

use super::range::RANGE_WORDS;

/// What [`Kernel::extend`] has mapped.
pub struct Extension {
    pub end: usize,
    /// Up to here it is on hugetlb pages, which never go back.
    pub pinned_end: usize,
    /// The rest is advised for huge pages already.
    pub is_huge: bool,
}

/// One kernel page, which stands for its neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub page: usize,
    /// It was handed out with markers in it, and otherwise as zeros.
    pub is_marked: bool,
}

/// The ledger passes no live byte to `discard`, `discard_all`, `restore`, `replace` or `unmap`, and only those of a block that it is
/// handing out to `mark` and `zero`.
///
/// # Safety
/// When `map_table` succeeds, the bytes are zeros that stay writable and have no other use.
pub unsafe trait Kernel {
    fn page_bytes(&self) -> usize;

    /// A coarse clock, which ticks every few milliseconds.
    fn now(&self) -> usize;

    fn map_table(&mut self, bytes: Range<usize>) -> bool;

    /// Maps `bytes`, and perhaps more after them.
    fn extend(&mut self, bytes: Range<usize>) -> Option<Extension>;

    fn unmap(&mut self, pages: Range<usize>) -> bool;

    /// Whether advice for huge pages is allowed, and would have any effect.
    fn has_huge_pages(&mut self) -> bool;

    /// Whether the user asked for them everywhere.
    fn wants_only_huge_pages(&self) -> bool;

    fn advise(&mut self, ranges: Range<usize>, is_huge: bool) -> bool;

    /// Breaks up the huge page at this address, so that a part of it can be freed.
    fn split(&mut self, page: usize);

    /// Makes pages resident without changing their contents. Returns whether it has.
    fn populate(&mut self, pages: Range<usize>) -> bool;

    /// On success the pages read as zeros.
    fn discard(&mut self, pages: Range<usize>) -> bool;

    /// The same, and faster, for many. After a failure, some may have gone.
    fn discard_all(&mut self, mut runs: impl Iterator<Item = Range<usize>>) -> bool {
        runs.all(|run| self.discard(run))
    }

    /// Undoes whatever the program may have asked for in a block, such as a protection, a lock or
    /// `MADV_DONTFORK`. Returns whether that was possible.
    fn restore(&mut self, pages: Range<usize>) -> bool;

    /// Maps new pages in their place, with no advice for huge ones.
    fn replace(&mut self, pages: Range<usize>) -> bool;

    /// A bit for each 4 KiB of a range, unless the kernel cannot be asked.
    fn resident(&mut self, range: usize) -> Option<[u64; RANGE_WORDS]>;

    /// The same for the page at one address.
    fn is_resident(&mut self, address: usize) -> Option<bool>;

    /// Whether the eight bytes at an aligned address are known to be zeros.
    fn is_blank(&mut self, address: usize) -> bool;

    fn mark(&mut self, page: usize);

    /// Whether the program has written there since the page was handed out.
    fn probe(&mut self, probe: Probe) -> bool;

    fn zero(&mut self, bytes: Range<usize>);
}
