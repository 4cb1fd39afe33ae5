//! The kinds of allocation that a program can ask for.

use crate::shim::memory::ledger::PAGE_BYTES;
use crate::shim::memory::mapped_blocks::Origin;

/// The longest block that mimalloc serves. glibc's header touches every kernel page of blocks up to
/// this size, so mimalloc's lists and huge pages cost nothing more. Of longer ones, a program may
/// touch only a part.
pub const MOST_SMALL_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub enum Request {
    Plain,
    Zeroed,
    /// Each keeps its function, because allocators differ in what they make of odd alignments.
    Memalign(usize),
    AlignedAlloc(usize),
    PosixMemalign(usize),
}

impl Request {
    /// Whoever asks for whole pages may supply them through a `userfaultfd`.
    pub fn origin(self) -> Origin {
        match matches!(self, Self::Zeroed) || self.alignment() >= Some(PAGE_BYTES) {
            true => Origin::Untouched,
            false => Origin::Uninitialised,
        }
    }

    #[inline(always)]
    pub fn alignment(self) -> Option<usize> {
        match self {
            Self::Plain | Self::Zeroed => None,
            Self::Memalign(it) | Self::AlignedAlloc(it) | Self::PosixMemalign(it) => Some(it),
        }
    }
}
