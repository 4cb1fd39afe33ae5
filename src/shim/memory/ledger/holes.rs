//! Holes: the kernel pages, inside a slice of small blocks, that no live block touches.

use core::ops::Range;

use crate::shim::mimalloc::free_lists::{BlockSet, Geometry};
use crate::shim::mimalloc::layout::SLICE_BYTES;

/// A bit for each kernel page of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holes {
    pub bits: u16,
    /// The logarithm of a kernel page's size.
    pub shift: u32,
}

impl Holes {
    /// All that can be discarded. One free block stays listed, so that mimalloc still offers the
    /// page when that size needs room.
    pub fn between(free: &BlockSet, geometry: Geometry, shift: u32) -> Self {
        let covering = |bytes: Range<usize>| {
            let (first, last) = ((bytes.start >> shift) as u32, ((bytes.end - 1) >> shift) as u32);
            u16::MAX.unbounded_shl(first) & !u16::MAX.unbounded_shl(last + 1)
        };
        let mut holes = Self { bits: covering(0..SLICE_BYTES), shift };
        for live in free.others(geometry.count) {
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

    /// Each run of holes, as offsets in the slice.
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        self.runs_beyond(Self { bits: 0, ..self })
    }

    /// Those that are not all among `earlier`.
    pub fn runs_beyond(self, earlier: Self) -> impl Iterator<Item = Range<usize>> {
        let mut left = self.bits;
        let runs = core::iter::from_fn(move || {
            let first = Some(left.trailing_zeros()).filter(|_| left != 0)?;
            let end = first + (left >> first).trailing_ones();
            let run = left & !u16::MAX.unbounded_shl(end);
            left ^= run;
            Some((run, (first as usize) << self.shift..(end as usize) << self.shift))
        });
        runs.filter(move |(run, _)| run & !earlier.bits != 0).map(|(_, offsets)| offsets)
    }
}

/// For how many periods a range must have stood still before it gets holes. They cost system calls,
/// a huge page and then a fault each, so this doubles whenever holes are soon filled again.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    doublings: u8,
    calm_periods: u8,
}

impl Patience {
    pub const NEW: Self = Self { doublings: 0, calm_periods: 0 };

    pub fn periods(self) -> u8 {
        1 << (self.doublings % 8)
    }

    pub fn end_period(&mut self, refilled_bytes: usize) {
        self.calm_periods = self.calm_periods.saturating_add(1);
        if refilled_bytes > 4 * super::MIB {
            (self.doublings, self.calm_periods) = ((self.doublings + 1).min(3), 0);
        } else if self.calm_periods / 8 >= self.periods() {
            (self.doublings, self.calm_periods) = (self.doublings.saturating_sub(1), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn all_but(live: &[usize], count: usize) -> BlockSet {
        let mut free = BlockSet::EMPTY;
        (0..count).filter(|block| !live.contains(block)).for_each(|block| _ = free.insert(block));
        free
    }

    #[test]
    fn only_new_runs_are_discarded() {
        let geometry = Geometry { first: 0, block_size: 4096, count: 16 };
        let earlier = Holes::between(&all_but(&[4, 9, 12], 16), geometry, 12);
        assert_eq!(earlier.bits, 0b1110_1101_1110_1110);
        let runs = Holes::between(&all_but(&[4, 9], 16), geometry, 12).runs_beyond(earlier);
        assert_eq!(
            runs.map(|run| (run.start >> 12, run.end >> 12)).collect::<Vec<_>>(),
            [(10, 16)]
        );
    }

    #[test]
    fn patience_grows_while_holes_are_refilled_and_then_wanes() {
        let mut patience = Patience::NEW;
        (0..5).for_each(|_| patience.end_period(8 << 20));
        assert_eq!(patience.periods(), 8);
        (0..120).for_each(|_| patience.end_period(0));
        assert_eq!(patience.periods(), 1);
    }

    proptest! {
        #![proptest_config(crate::shim::memory::ledger::tests::seeded(256))]

        #[test]
        fn a_hole_holds_no_live_byte_and_some_block_stays_listed(
            block_size in prop_oneof![1..=64usize, 1..=640usize].prop_map(|units| 16 * units),
            first in (0..=32usize).prop_map(|units| 128 * units),
            shift in prop::sample::select(vec![12u32, 14, 16]),
            live in prop::collection::vec(any::<prop::sample::Index>(), 1..5),
        ) {
            let geometry = Geometry { first, block_size, count: (SLICE_BYTES - first) / block_size };
            let live: Vec<_> = live.iter().map(|index| index.index(geometry.count)).collect();
            let free = all_but(&live, geometry.count);
            let holes = Holes::between(&free, geometry, shift);
            let runs: Vec<_> = holes.runs().collect();
            for run in &runs {
                prop_assert!(run.end <= SLICE_BYTES);
                let is_clear = |&block: &usize| geometry.offset_of(block + 1) <= run.start || run.end <= geometry.offset_of(block);
                prop_assert!(live.iter().all(is_clear));
            }
            prop_assert_eq!(runs.iter().map(Range::len).sum::<usize>(), holes.bytes());
            prop_assert!((0..geometry.count).any(|block| free.contains(block) && !holes.hide(geometry, block)));
            let pinned = live.len() * (block_size + (2 << shift)) + (1 << shift);
            prop_assert!(holes.bytes() + pinned >= SLICE_BYTES);
        }
    }
}
