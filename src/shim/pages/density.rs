//! Measuring how much of some memory a program really touches.

use core::ops::Range;

use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::{sandbox, sys};

/// Sampled bytes, and how many of them were touched.
#[derive(Clone, Copy, Default)]
pub struct Density {
    touched: usize,
    sampled: usize,
}

impl Density {
    /// Whether huge pages would add at most half to what is resident.
    pub fn is_dense(self) -> bool {
        self.sampled > 0 && 3 * self.touched >= 2 * self.sampled
    }

    pub fn plus(self, other: Self) -> Self {
        Self { touched: self.touched + other.touched, sampled: self.sampled + other.sampled }
    }
}

/// Asks mimalloc's records of its small pages, which stay truthful once huge pages back them.
///
/// # Safety
/// The range is in an arena, and mimalloc has handed out a block at or past its end.
pub unsafe fn of_small_pages(range: Range<usize>) -> Density {
    // An odd stride, so that a program's regular pattern of sizes cannot hide from it.
    let stride = (range.len() / SLICE_BYTES / 32) | 1;
    // SAFETY: passed on to the caller.
    let pages =
        range.step_by(stride * SLICE_BYTES).filter_map(|slice| unsafe { Page::starting_at(slice) });
    let density = |page: Page| Density {
        touched: page.blocks_touched().saturating_mul(page.block_size()).min(SLICE_BYTES) * stride,
        sampled: SLICE_BYTES * stride,
    };
    pages
        .filter(|page| page.blocks_in_use() > 0)
        .map(density)
        .fold(Density::default(), Density::plus)
}

/// Asks the kernel which pages are present. `mincore` would tell too, but systemd's usual seccomp
/// filter kills a service for calling it.
pub fn of_resident_pages(range: Range<usize>) -> Density {
    const RUNS: usize = 8;
    const RUN_PAGES: usize = 64;
    let measure = || {
        let map = sys::File::open(c"/proc/self/pagemap", libc::O_RDONLY).ok()?;
        let pages = range.start / sys::page_size()..range.end / sys::page_size();
        let mut buffer = [0; 8 * RUN_PAGES];
        let mut density = Density::default();
        for first in pages.clone().step_by(pages.len().div_ceil(RUNS).max(RUN_PAGES)) {
            let run = buffer.get_mut(..8 * RUN_PAGES.min(pages.end - first))?;
            let (entries, _) = map.read_at(8 * first, run).ok()?.as_chunks();
            density.sampled += entries.len();
            // The top two bits say "present" and "swapped out".
            density.touched +=
                entries.iter().filter(|&&entry| u64::from_ne_bytes(entry) >> 62 != 0).count();
        }
        Some(density)
    };
    sandbox::unless_filtered(measure).flatten().unwrap_or_default()
}
