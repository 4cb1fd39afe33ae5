//! The blocks of an arena in the order of their addresses, and the gaps between them by size.
//!
//! Each record is a block and the gap that follows it. Nothing is written in the memory itself, so
//! a page that the program leaves alone stays absent, and any free page can be discarded.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::bins::{self, Bins, bin_of};
use super::kernel::Kernel;
use super::range::{RANGE_BYTES, WORD_BYTES};
use super::table::{Table, Zeroable};
use super::table_start;

/// Blocks start at cache lines.
pub const UNIT: usize = 64;
/// No block is shorter, so no two start in the same cell.
pub const CELL_BYTES: usize = bins::LEAST_BYTES;

/// A block's size is read without the lock, so records are only ever shared.
pub struct Field(AtomicU32);

impl Field {
    #[inline(always)]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn set(&self, value: usize) {
        self.0.store(value as u32, Relaxed);
    }
}

/// Lengths and offsets are in units. Links are indices, and zero is none.
pub struct Record {
    offset: Field,
    size: Field,
    /// Zero after the last block.
    gap: Field,
    before: Field,
    after: Field,
    /// The neighbours of its gap in their bin.
    earlier: Field,
    later: Field,
    flags: Field,
    cached: Cached,
}

/// A block's place in the cache, while it is there.
pub struct Cached {
    pub next: Field,
    pub surplus: Field,
}

// SAFETY: both have only numbers.
unsafe impl Zeroable for Field {}
// SAFETY: as above.
unsafe impl Zeroable for Record {}

/// Parts of the gap have been unmapped, so no block may go there.
const GAP_IS_LOST: usize = 1 << 8;

/// A record's index.
pub type Id = usize;

pub struct Gaps {
    start: usize,
    /// For each cell, the block that starts in it. See [`cell_of`].
    cells: [Table<Field>; 2],
    records: Table<Record>,
    record_count: usize,
    /// Unused records, linked by `after`.
    unused: Id,
    last: Id,
    /// The latest gap of each length.
    bins: Bins,
}

/// The table and the entry for a block at this offset. Long blocks that are barely used start at
/// round ones, and in the table for all others each would cost a fault of its own.
#[inline(always)]
fn cell_of(offset: usize) -> (usize, usize) {
    if offset.is_multiple_of(WORD_BYTES) {
        (1, offset / WORD_BYTES)
    } else {
        (0, offset / CELL_BYTES)
    }
}

/// The size of a block, for a thread that does not have the arena's lock.
///
/// # Safety
/// `block` is live, and belongs to the arena at `addresses`.
#[inline(always)]
pub unsafe fn size_of_block(addresses: &Range<usize>, block: usize) -> usize {
    let (table, cell) = cell_of(block - addresses.start);
    let (cells, records) = (table_start(addresses, 2 + table), table_start(addresses, 1));
    // SAFETY: a live block has a cell and a record, and tables never move.
    unsafe {
        let id = (*(cells as *const Field).add(cell)).get();
        (*(records as *const Record).add(id)).size.get() * UNIT
    }
}

impl Gaps {
    pub const NOWHERE: Self = Self {
        start: 0,
        cells: [Table::at(0), Table::at(0)],
        records: Table::at(0),
        record_count: 0,
        unused: 0,
        last: 0,
        bins: Bins::EMPTY,
    };

    pub fn place(&mut self, addresses: &Range<usize>) {
        self.start = addresses.start;
        self.records = Table::at(table_start(addresses, 1));
        self.cells = [2, 3].map(|number| Table::at(table_start(addresses, number)));
    }

    /// Makes sure that [`Self::insert`] has a record. The first is an empty block. It lies
    /// near the end of the first range, which is on small pages, so that a larger arena soon leaves that.
    #[inline(always)]
    pub fn reserve(&mut self, kernel: &mut impl Kernel) -> Option<()> {
        self.records.reach(self.record_count + 2, kernel)?;
        if self.last == 0 {
            (self.last, self.record_count) = (1, 1);
            self.records[1].offset.set((RANGE_BYTES - WORD_BYTES) / UNIT);
        }
        Some(())
    }

    #[inline(always)]
    pub fn flags(&self, id: Id) -> &Field {
        &self.records[id].flags
    }

    #[inline(always)]
    pub fn cached(&self, id: Id) -> &Cached {
        &self.records[id].cached
    }

    #[inline(always)]
    pub fn block(&self, id: Id) -> Range<usize> {
        let start = self.start + self.records[id].offset.get() * UNIT;
        start..start + self.length(id)
    }

    #[inline(always)]
    pub fn length(&self, id: Id) -> usize {
        self.records[id].size.get() * UNIT
    }

    /// The length of the gap before a block.
    #[inline(always)]
    pub fn length_before(&self, id: Id) -> usize {
        self.records[self.before(id)].gap.get() * UNIT
    }

    /// What is free after a block. After the last, that has no end.
    #[inline(always)]
    pub fn gap(&self, id: Id) -> Range<usize> {
        let start = self.block(id).end;
        start..if id == self.last { usize::MAX } else { start + self.records[id].gap.get() * UNIT }
    }

    #[inline(always)]
    pub fn before(&self, id: Id) -> Id {
        self.records[id].before.get()
    }

    /// After the last block comes an empty record.
    #[inline(always)]
    pub fn after(&self, id: Id) -> Id {
        self.records[id].after.get()
    }

    pub fn last(&self) -> Id {
        self.last
    }

    pub fn is_lost(&self, id: Id) -> bool {
        self.flags(id).get() & GAP_IS_LOST != 0
    }

    #[inline(always)]
    pub fn starting_at(&self, address: usize) -> Option<Id> {
        let (table, cell) = cell_of(address.wrapping_sub(self.start));
        let id = self.cells[table].get(cell)?.get();
        (id != 0 && self.block(id).start == address).then_some(id)
    }

    /// A block after which `bytes` fit, with little to spare.
    #[inline(always)]
    pub fn find(&self, bytes: usize) -> Option<Id> {
        let bin = bin_of(bytes);
        // Gaps in a request's own bin may be too short, but one of just its size is the best of all.
        let mut id = self.bins.head(bin);
        for _ in 0..3 {
            if id == 0 {
                break;
            } else if self.records[id].gap.get() * UNIT >= bytes {
                return Some(id);
            }
            id = self.records[id].later.get();
        }
        self.bins.first_filled(bin + 1).map(|bin| self.bins.head(bin))
    }

    #[inline(always)]
    fn is_listed(&self, id: Id) -> bool {
        self.records[id].gap.get() * UNIT >= CELL_BYTES && !self.is_lost(id)
    }

    #[inline(always)]
    fn unlist(&mut self, id: Id) {
        if !self.is_listed(id) {
            return;
        }
        let record = &self.records[id];
        let (earlier, later) = (record.earlier.get(), record.later.get());
        self.records[later].earlier.set(earlier);
        if earlier != 0 {
            return self.records[earlier].later.set(later);
        }
        self.bins.set_head(bin_of(record.gap.get() * UNIT), later);
    }

    /// Sets the gap after a block, which is on no list, to reach the next block.
    #[inline(always)]
    fn list(&mut self, id: Id) {
        let record = &self.records[id];
        let next = self.records[record.after.get()].offset.get();
        record.gap.set(if id == self.last {
            0
        } else {
            next - record.offset.get() - record.size.get()
        });
        if self.is_listed(id) {
            let bin = bin_of(record.gap.get() * UNIT);
            let head = self.bins.head(bin);
            record.earlier.set(0);
            record.later.set(head);
            self.records[head].earlier.set(id);
            self.bins.set_head(bin, id);
        }
    }

    /// Puts a block in the gap after another. Call [`Self::reserve`] first.
    #[inline(always)]
    pub fn insert(
        &mut self,
        before: Id,
        block: &Range<usize>,
        kernel: &mut impl Kernel,
    ) -> Option<Id> {
        let (table, cell) = cell_of(block.start - self.start);
        self.cells[table].reach(cell, kernel)?;
        let mut id = self.unused;
        if id == 0 {
            self.record_count += 1;
            id = self.record_count;
        } else {
            self.unused = self.after(id);
        }
        self.unlist(before);
        let (record, after) = (&self.records[id], self.after(before));
        record.offset.set((block.start - self.start) / UNIT);
        record.size.set(block.len() / UNIT);
        record.flags.set(0);
        record.before.set(before);
        record.after.set(after);
        self.records[before].after.set(id);
        self.records[after].before.set(id);
        self.cells[table][cell].set(id);
        if before == self.last {
            self.last = id;
        }
        self.list(before);
        self.list(id);
        Some(id)
    }

    /// Joins a block and its gap to the gap before it.
    #[inline(always)]
    pub fn remove(&mut self, id: Id) {
        let (before, after) = (self.before(id), self.after(id));
        self.unlist(before);
        self.unlist(id);
        let (table, cell) = cell_of(self.records[id].offset.get() * UNIT);
        self.cells[table][cell].set(0);
        self.flags(before).set(self.flags(before).get() | self.flags(id).get() & GAP_IS_LOST);
        self.records[before].after.set(after);
        self.records[after].before.set(before);
        self.records[id].after.set(core::mem::replace(&mut self.unused, id));
        if id == self.last {
            self.last = before;
        }
        self.list(before);
    }

    /// Moves the end of a block, within its gap.
    pub fn resize(&mut self, id: Id, bytes: usize) {
        self.unlist(id);
        self.records[id].size.set(bytes / UNIT);
        self.list(id);
    }

    /// Takes all gaps out of use for good.
    pub fn lose_all(&mut self) {
        let mut next = Some(self.last).filter(|&last| last != 0);
        while let Some(id) = next {
            self.unlist(id);
            self.flags(id).set(self.flags(id).get() | GAP_IS_LOST);
            next = self.find(CELL_BYTES);
        }
    }
}
