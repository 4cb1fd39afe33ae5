//! The list of a process's own anonymous mappings. It lies in that process's private memory, where
//! the runner reads it to find out which stack each resident page belongs to.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Set in the owner of a bin that counts mappings and not blocks.
pub const MAPPING_BIN: u32 = 1 << 31;
/// In place of a bin: an allocator carves counted blocks from this mapping.
pub const ARENA: u32 = u32::MAX;
pub const CAPACITY: usize = 1 << 16;

/// A start, an end, and the index of a bin.
type Entry = [AtomicU64; 3];

/// One thread at a time may change it.
#[repr(C)]
pub struct MappingList {
    /// Odd during a change.
    pub version: AtomicU64,
    pub count: AtomicU64,
    /// They do not overlap. The highest comes first, since the kernel places new mappings lower.
    pub entries: [Entry; CAPACITY],
}

fn get(entry: &Entry) -> [u64; 3] {
    entry.each_ref().map(|word| word.load(Relaxed))
}

fn set(entry: &Entry, words: [u64; 3]) {
    entry.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
}

impl MappingList {
    fn used(&self) -> &[Entry] {
        self.entries.get(..self.count.load(Relaxed) as usize).unwrap_or_default()
    }

    /// Gives `range` to a bin, or to none. `taken` hears of each bin that loses bytes.
    /// Returns false if a full list had to leave the range out.
    pub fn assign(
        &self,
        range: Range<u64>,
        bin: Option<u32>,
        mut taken: impl FnMut(u32, u64),
    ) -> bool {
        let used = self.used();
        let first = used.partition_point(|entry| get(entry)[0] >= range.end);
        let past = used.partition_point(|entry| get(entry)[1] > range.start).max(first);
        let hit = used.get(first..past).unwrap_or_default();
        for [start, end, bin] in hit.iter().map(get) {
            taken(bin as u32, end.min(range.end).saturating_sub(start.max(range.start)));
        }
        let above = hit.first().map(get).map(|[_, end, bin]| [range.end, end, bin]);
        let below = hit.last().map(get).map(|[start, _, bin]| [start, range.start, bin]);
        let new = bin.map(|bin| [range.start, range.end, bin.into()]);
        let mut parts = [above, new, below].map(|part| part.filter(|[start, end, _]| start < end));
        let fits = used.len() - hit.len() + parts.iter().flatten().count() <= CAPACITY;
        if !fits {
            parts[1] = None;
        }
        if used.len() - hit.len() + parts.iter().flatten().count() > CAPACITY
            && let Some([start, end, bin]) = parts[2].take()
        {
            taken(bin as u32, end - start);
        }
        self.version.fetch_add(1, SeqCst);
        self.shift(past..used.len(), first + parts.iter().flatten().count());
        let places = self.entries.get(first..).unwrap_or_default();
        places.iter().zip(parts.iter().flatten()).for_each(|(place, &part)| set(place, part));
        self.version.fetch_add(1, SeqCst);
        fits
    }

    /// Moves the last entries so that they start at `to`.
    fn shift(&self, tail: Range<usize>, to: usize) {
        let part = |start: usize| self.entries.get(start..start + tail.len()).unwrap_or_default();
        let pairs = part(tail.start).iter().zip(part(to));
        let copy = |(from, to)| set(to, get(from));
        match to.cmp(&tail.start) {
            core::cmp::Ordering::Less => pairs.for_each(copy),
            core::cmp::Ordering::Equal => {}
            core::cmp::Ordering::Greater => pairs.rev().for_each(copy),
        }
        self.count.store((to + tail.len()) as u64, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> Box<MappingList> {
        // SAFETY: zeros are valid atomic integers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[test]
    fn the_list_agrees_with_a_table_of_pages() {
        let (list, mut pages, mut random) = (empty(), [None; 64], fastrand::Rng::with_seed(3));
        for _ in 0..3000 {
            let start = random.usize(..64);
            let range = start..(start + random.usize(1..9)).min(64);
            let bin = Some(random.u32(..5)).filter(|&bin| bin < 3);
            let (mut lost, mut expected) = ([0; 3], [0; 3]);
            let taken = |bin, bytes| lost[bin as usize] += bytes;
            assert!(list.assign(range.start as u64..range.end as u64, bin, taken));
            pages[range.clone()]
                .iter()
                .flatten()
                .for_each(|&bin: &u32| expected[bin as usize] += 1);
            pages[range].fill(bin);
            let mut listed = [None; 64];
            for [start, end, bin] in list.used().iter().map(get) {
                listed[start as usize..end as usize].fill(Some(bin as u32));
            }
            assert_eq!((listed, lost), (pages, expected));
        }
    }

    #[test]
    fn a_full_list_leaves_out_what_does_not_fit() {
        let list = empty();
        for place in (1..=CAPACITY as u64).rev() {
            assert!(list.assign(place * 4..place * 4 + 3, Some(0), |_, _| ()));
        }
        assert!(!list.assign(0..1, Some(1), |_, _| ()));
        let mut lost = 0;
        list.assign(5..6, None, |_, bytes| lost += bytes);
        assert_eq!((lost, list.used().len()), (2, CAPACITY));
    }
}
