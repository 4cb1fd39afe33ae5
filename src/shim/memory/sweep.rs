//! Going round mimalloc's pages, a few at each step, to measure how full they are and to make holes.

use core::sync::atomic::Ordering::Relaxed;

use super::growth;
use super::holes::{self, HoleMap};
use super::policy::holes::{Occupancy, Quota, SearchPolicy};
use super::ranges::{self, HUGE, LOCKED, POOL, RANGE_BYTES, RANGE_SLICES, SPLIT};
use super::threads::Paused;
use crate::shim::mimalloc::arenas::{self, BitmapWord};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::{Started, size_class};
use crate::shim::session::record;

pub struct Sweep {
    /// The next word of the arenas' bitmaps.
    cursor: usize,
    /// The sum of what was last seen in each range.
    pub occupancy: Occupancy,
    policy: SearchPolicy,
}

/// What a sweep may do to the pages that it passes.
pub struct Punching<'a> {
    pub quota: Quota,
    /// Threads whose pages it may change. It can always claim those that no thread owns.
    pub paused: &'a Paused,
    /// Search every page that has changed, however little it promises.
    pub is_thorough: bool,
}

impl Sweep {
    pub const NEW: Self = Self {
        cursor: 0,
        occupancy: Occupancy { live: 0, dense_live: 0, free: 0 },
        policy: SearchPolicy::NEW,
    };

    /// Passes at most `words` that are in use, and at most one lap. It stops early if the quota
    /// runs out. Returns the bytes discarded.
    pub fn advance(
        &mut self,
        mimalloc: Started,
        mut words: usize,
        mut punching: Option<&mut Punching>,
    ) -> usize {
        let (first, mut discarded) = (self.cursor, 0);
        let onward = (first..).zip(arenas::bitmap_words(mimalloc, first));
        for (index, word) in onward.chain((0..first).zip(arenas::bitmap_words(mimalloc, 0))) {
            let is_spent = punching
                .as_ref()
                .is_some_and(|it| it.quota.pages == 0 || it.quota.bytes <= discarded);
            if words == 0 || is_spent {
                break;
            }
            self.cursor = index + 1;
            words -= usize::from(word.taken() != 0);
            for half in [0, RANGE_SLICES] {
                discarded += self.visit_range(word, half, punching.as_deref_mut()).unwrap_or(0);
            }
        }
        record::returned(discarded);
        discarded
    }

    fn visit_range(
        &mut self,
        word: BitmapWord,
        first: usize,
        mut punching: Option<&mut Punching>,
    ) -> Option<usize> {
        let start = word.address() + first * SLICE_BYTES;
        let state = ranges::at(start)?;
        let (mut found, mut discarded) = (Occupancy::default(), 0);
        let slices =
            if (word.taken() >> first) as u32 == 0 { 0..0 } else { first..first + RANGE_SLICES };
        for (slice, page) in slices.filter_map(|slice| Some((slice, word.page(slice)?))) {
            let Some(page_bytes) = page.shared_bytes() else { continue };
            if let Some(punching) =
                punching.as_mut().filter(|_| state.flags() & (POOL | LOCKED) == 0)
            {
                discarded += self.search(word, slice, page, punching).unwrap_or(0);
            }
            let (size, count) = (page.block_size(), page.blocks_in_use());
            let live = count.saturating_mul(size).min(page_bytes);
            let holes = HoleMap::of(page)
                .filter(|_| state.flags() & SPLIT != 0)
                .map_or(0, |map| map.holes().bytes());
            found.live += live;
            found.dense_live += live.min(count * 4096);
            found.free += page
                .blocks_touched()
                .saturating_mul(size)
                .min(page_bytes)
                .saturating_sub(live + holes);
        }
        let Occupancy { live, dense_live, free } = &mut self.occupancy;
        let parts = [(live, found.live), (dense_live, found.dense_live), (free, found.free)];
        for ((total, bytes), seen) in parts.into_iter().zip(&state.occupancy) {
            let (before, now) = (usize::from(seen.load(Relaxed)), bytes >> 10);
            if before != now {
                seen.store(now as u16, Relaxed);
                *total = *total + (now << 10) - (before << 10);
            }
        }
        if state.flags() & (SPLIT | HUGE) == SPLIT && 8 * found.dense_live >= 7 * RANGE_BYTES {
            growth::note_refilled(start, state);
        }
        Some(discarded)
    }

    fn search(
        &mut self,
        word: BitmapWord,
        slice: usize,
        page: Page,
        punching: &mut Punching,
    ) -> Option<usize> {
        let (class, live, count) =
            (size_class(page.block_size()), page.blocks_in_use(), page.blocks_touched());
        (live > 0 && live < count).then_some(())?;
        // A page that has filled up since then starts afresh.
        let earlier =
            Some(HoleMap::of(page)?.live_when_searched()).filter(|&it| it >= live).unwrap_or(0);
        let is_worth_it = match punching.is_thorough {
            true => live != earlier,
            false => self.policy.is_promising(class, live, earlier, count),
        };
        is_worth_it.then_some(())?;
        let mut exclusive = punching.paused.spare_page(page).or_else(|| word.claim_page(slice))?;
        punching.quota.pages = punching.quota.pages.saturating_sub(1);
        let search = holes::punch(&mut exclusive)?;
        self.policy.note_search(class, live, search.geometry, search.hole_bytes);
        Some(search.discarded)
    }
}
