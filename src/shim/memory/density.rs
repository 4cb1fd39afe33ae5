//! Measuring how much of some memory a program really touches.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::shim::mimalloc::layout::{SLICE_BLOCK_BYTES, SLICE_BYTES};
use crate::shim::mimalloc::page::Page;
use crate::shim::os::{sandbox, sys};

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

    /// Leaves out the barely begun pages that even one thread has, one for each size.
    pub fn forgiving_begun_pages(self) -> Self {
        const BEGUN_BYTES: usize = 2 << 20;
        Self { sampled: self.sampled.saturating_sub(BEGUN_BYTES).max(self.touched), ..self }
    }

    pub fn touched_bytes(self) -> usize {
        self.touched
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
    let stride = (range.end.saturating_sub(range.start) / SLICE_BYTES / 32) | 1;
    // SAFETY: passed on to the caller.
    let pages =
        range.step_by(stride * SLICE_BYTES).filter_map(|slice| unsafe { Page::starting_at(slice) });
    let density = |page: Page| Density {
        touched: page.blocks_touched().saturating_mul(page.block_size()).min(SLICE_BYTES) * stride,
        sampled: SLICE_BYTES * stride,
    };
    pages
        .filter(|page| page.blocks_in_use() > 0 && page.block_size() <= SLICE_BLOCK_BYTES)
        .map(density)
        .fold(Density::default(), Density::plus)
}

static MAY_CALL_MINCORE: AtomicBool = AtomicBool::new(false);

/// `mincore` needs no descriptor, but systemd's usual seccomp filter kills a service for calling it.
#[inline(never)]
pub fn probe_filters() {
    let mut buffer = [0; 2048];
    let status =
        sandbox::unless_filtered(|| sys::read_file(c"/proc/self/status", &mut buffer).ok())
            .flatten();
    let is_free = status
        .is_some_and(|text| text.split(|&byte| byte == b'\n').any(|line| line == b"Seccomp:\t0"));
    MAY_CALL_MINCORE.store(is_free, Relaxed);
}

const RUNS: usize = 8;
const RUN_PAGES: usize = 64;

/// Asks the kernel which pages are present, in a few runs spread over the range.
pub fn of_resident_pages(range: Range<usize>) -> Density {
    let measure = || {
        let map = (!MAY_CALL_MINCORE.load(Relaxed))
            .then(|| sys::File::open(c"/proc/self/pagemap", libc::O_RDONLY))
            .transpose()
            .ok()?;
        let pages = range.start / sys::page_size()..range.end / sys::page_size();
        let firsts = pages
            .clone()
            .step_by(pages.end.saturating_sub(pages.start).div_ceil(RUNS).max(RUN_PAGES));
        firsts.map(|first| first..pages.end.min(first + RUN_PAGES)).try_fold(
            Density::default(),
            |sum, run| {
                let sampled = run.end.saturating_sub(run.start);
                let touched = match &map {
                    Some(map) => present_in_pagemap(map, run),
                    None => present_by_mincore(run),
                };
                Some(sum.plus(Density { touched: touched?, sampled }))
            },
        )
    };
    sandbox::unless_filtered(measure).flatten().unwrap_or_default()
}

fn present_by_mincore(run: Range<usize>) -> Option<usize> {
    let mut flags = [0u8; RUN_PAGES];
    let arguments = [
        run.start * sys::page_size(),
        run.end.saturating_sub(run.start).min(RUN_PAGES) * sys::page_size(),
        flags.as_mut_ptr() as usize,
    ];
    // SAFETY: the kernel writes one byte for each page, and there is room for that many.
    unsafe { sys::call(libc::SYS_mincore, arguments) }.ok()?;
    Some(flags.iter().filter(|&flag| flag & 1 != 0).count())
}

fn present_in_pagemap(map: &sys::File, run: Range<usize>) -> Option<usize> {
    let mut buffer = [0; 8 * RUN_PAGES];
    let (entries, _) = map
        .read_at(8 * run.start, buffer.get_mut(..8 * run.end.saturating_sub(run.start))?)
        .ok()?
        .as_chunks();
    // The top two bits say "present" and "swapped out".
    Some(entries.iter().filter(|&&entry| u64::from_ne_bytes(entry) >> 62 != 0).count())
}
