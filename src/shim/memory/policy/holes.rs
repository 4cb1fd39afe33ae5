//! Holes: the kernel pages, inside a page of shared blocks, that no live block touches.

use core::ops::Range;

use super::{MIB, STEP_BYTES};
use crate::shim::mimalloc::free_lists::{BlockSet, Geometry};
use crate::shim::mimalloc::layout::SIZE_CLASSES;

/// A bit for each kernel page of a mimalloc page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holes {
    pub bits: u128,
    /// The logarithm of a kernel page's size.
    pub shift: u32,
}

impl Holes {
    /// All that can be discarded. One free block stays listed, so that mimalloc still offers the
    /// page when that size needs room.
    pub fn between(free: &BlockSet, geometry: Geometry, shift: u32) -> Self {
        let covering = |bytes: Range<usize>| {
            let (first, last) = ((bytes.start >> shift) as u32, ((bytes.end - 1) >> shift) as u32);
            u128::MAX.unbounded_shl(first) & !u128::MAX.unbounded_shl(last + 1)
        };
        let mut holes = Self { bits: covering(0..geometry.page_bytes), shift };
        for live in (0..geometry.count).filter(|&block| !free.contains(block)) {
            holes.bits &= !covering(geometry.offset_of(live)..geometry.offset_of(live + 1));
        }
        let mut free_blocks = (0..geometry.count).filter(|&block| free.contains(block));
        if free_blocks.clone().all(|block| holes.hide(geometry, block))
            && let Some(kept) = free_blocks.next()
        {
            holes.bits &= !covering(geometry.offset_of(kept)..geometry.offset_of(kept) + 1);
        }
        holes
    }

    /// Whether a block's link lies in a hole, so that it cannot be on a list.
    pub fn hide(self, geometry: Geometry, block: usize) -> bool {
        self.bits.unbounded_shr((geometry.offset_of(block) >> self.shift) as u32) & 1 != 0
    }

    pub fn bytes(self) -> usize {
        (self.bits.count_ones() as usize) << self.shift
    }

    /// Each run of holes that is not all among `earlier`, as offsets in the page.
    pub fn runs_beyond(self, earlier: Self) -> impl Iterator<Item = Range<usize>> {
        let mut left = self.bits;
        let runs = core::iter::from_fn(move || {
            let first = Some(left.trailing_zeros()).filter(|_| left != 0)?;
            let end = first + (left >> first).trailing_ones();
            let run = left & !u128::MAX.unbounded_shl(end);
            left ^= run;
            Some((run, (first as usize) << self.shift..(end as usize) << self.shift))
        });
        runs.filter(move |(run, _)| run & !earlier.bits != 0).map(|(_, offsets)| offsets)
    }
}

/// Bytes in pages of shared blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    pub live: usize,
    /// As much of that as would be resident under any allocator: a kernel page for each block.
    pub dense_live: usize,
    /// Free, and not in holes.
    pub free: usize,
}

/// What one step may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub pages: usize,
    pub bytes: usize,
}

/// Bounds the pause.
const MOST_PAGES_A_STEP: usize = 256;

impl Occupancy {
    /// Holes cost system calls, page faults and huge pages. So they are made only in a heap that is
    /// mostly empty, or to make up for growth that the free blocks could not serve.
    pub fn quota(self, freed: usize, grown: usize, asked: usize) -> Quota {
        let spare = self.free.saturating_sub(asked.max(16 * MIB));
        let pages = |bytes: usize, per_step: usize| {
            (bytes / (STEP_BYTES / per_step)).min(MOST_PAGES_A_STEP)
        };
        if spare > self.live {
            Quota { pages: pages(freed + grown, 256), bytes: usize::MAX }
        } else if spare > self.dense_live / 8 {
            Quota { pages: pages(grown, 128), bytes: 2 * grown }
        } else {
            Quota::default()
        }
    }
}

/// Which pages are worth a search, which reads every free block.
pub struct SearchPolicy {
    /// For each size class, in 256ths: how empty a page must be, since fuller ones had no holes.
    least_free: [u8; SIZE_CLASSES],
    passed_over: u8,
}

impl SearchPolicy {
    pub const NEW: Self = Self { least_free: [0; _], passed_over: 0 };

    /// `earlier` is the count of live blocks at the latest search, or zero. Each search waits for a
    /// quarter of those to go, so that a page is searched only a few times as it empties.
    pub fn is_promising(
        &mut self,
        class: usize,
        live: usize,
        earlier: usize,
        count: usize,
    ) -> bool {
        if 4 * live > 3 * if earlier == 0 { count } else { earlier } {
            return false;
        }
        // Now and then one is searched anyway, in case the program's pattern has changed.
        Self::free_share(live, count) >= self.least_free.get(class).copied().unwrap_or(0) || {
            self.passed_over = self.passed_over.wrapping_add(1);
            self.passed_over.is_multiple_of(32)
        }
    }

    pub fn note_search(
        &mut self,
        class: usize,
        live: usize,
        geometry: Geometry,
        hole_bytes: usize,
    ) {
        let share = Self::free_share(live, geometry.count);
        if let Some(least) = self.least_free.get_mut(class) {
            // In small moves, because one page says little.
            *least = match hole_bytes >= geometry.page_bytes / 16 {
                true => share.min(*least).saturating_sub(8),
                false => (*least)
                    .max(share.min(least.saturating_add(16)))
                    .saturating_add((u8::MAX - share) / 16),
            };
        }
    }

    fn free_share(live: usize, count: usize) -> u8 {
        (255 * count.saturating_sub(live)).checked_div(count).unwrap_or(0) as u8
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SMALL: Geometry =
        Geometry { first: 0, block_size: 4096, count: 16, page_bytes: 64 << 10 };

    fn all_but(live: &[usize], count: usize) -> BlockSet {
        let mut free = BlockSet::EMPTY;
        (0..count).filter(|block| !live.contains(block)).for_each(|block| _ = free.insert(block));
        free
    }

    #[test]
    fn only_new_runs_are_discarded() {
        let earlier = Holes::between(&all_but(&[4, 9, 12], 16), SMALL, 12);
        assert_eq!(earlier.bits, 0b1110_1101_1110_1110);
        let runs = Holes::between(&all_but(&[4, 9], 16), SMALL, 12).runs_beyond(earlier);
        assert_eq!(
            runs.map(|run| (run.start >> 12, run.end >> 12)).collect::<Vec<_>>(),
            [(10, 16)]
        );
    }

    #[test]
    fn holes_wait_for_an_empty_heap_or_for_growth() {
        let heap = |live: usize, free: usize| Occupancy {
            live: live * MIB,
            dense_live: live * MIB,
            free: free * MIB,
        };
        assert_eq!(heap(1, 15).quota(MIB, MIB, 0), Quota::default());
        assert_eq!(heap(200, 100).quota(MIB, 0, 0).pages, 0);
        assert_eq!(heap(200, 100).quota(0, MIB, 0), Quota { pages: 128, bytes: 2 * MIB });
        assert_eq!(heap(14, 266).quota(64 * MIB, 0, 0).pages, MOST_PAGES_A_STEP);
        assert_eq!(heap(14, 266).quota(MIB, MIB, usize::MAX), Quota::default());
    }

    #[test]
    fn fruitless_searches_become_rare_until_pages_are_emptier() {
        let (mut policy, geometry) =
            (SearchPolicy::NEW, Geometry { block_size: 64, count: 1024, ..SMALL });
        let mut searches = |live, hole_bytes| {
            let search = |_: &u32| {
                policy.is_promising(8, live, 0, 1024) && {
                    policy.note_search(8, live, geometry, hole_bytes);
                    true
                }
            };
            (0..1000).filter(search).count()
        };
        assert!(searches(512, 0) < 50);
        assert!(searches(20, 16 << 10) > 700);
        assert_eq!(searches(1000, 16 << 10), 0);
    }

    proptest! {
        #![proptest_config(crate::shim::memory::policy::seeded())]

        #[test]
        fn a_hole_holds_no_live_byte_and_some_block_stays_listed(
            block_size in prop_oneof![1..=64usize, 1..=640usize, 641..=5120usize].prop_map(|units| 16 * units),
            first in (0..=32usize).prop_map(|units| 128 * units),
            shift in prop::sample::select(vec![12u32, 14, 16]),
            live in prop::collection::vec(any::<prop::sample::Index>(), 1..5),
        ) {
            let page_bytes = if block_size <= 10 << 10 { 64 << 10 } else { 512 << 10 };
            let geometry = Geometry { first, block_size, count: (page_bytes - first) / block_size, page_bytes };
            let live: Vec<_> = live.iter().map(|index| index.index(geometry.count)).collect();
            let free = all_but(&live, geometry.count);
            let holes = Holes::between(&free, geometry, shift);
            let runs: Vec<_> = holes.runs_beyond(Holes { bits: 0, shift }).collect();
            for run in &runs {
                prop_assert!(run.end <= page_bytes);
                let is_clear = |&block: &usize| geometry.offset_of(block + 1) <= run.start || run.end <= geometry.offset_of(block);
                prop_assert!(live.iter().all(is_clear));
            }
            prop_assert_eq!(runs.iter().map(Range::len).sum::<usize>(), holes.bytes());
            prop_assert!((0..geometry.count).any(|block| free.contains(block) && !holes.hide(geometry, block)));
            let pinned = live.len() * (block_size + (2 << shift)) + (1 << shift);
            prop_assert!(holes.bytes() + pinned >= page_bytes);
        }
    }
}
