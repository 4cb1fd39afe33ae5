//! Reading and rewriting the free lists of a page.
//!
//! A free block holds the link to the next one, so it must leave the lists before its memory is
//! discarded. The page's `reserved` count is lowered to match. mimalloc then takes the page for a
//! smaller one, and still frees it when its last block goes.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::AcqRel;

use super::adapter;
use super::layout::*;
use super::page::Page;
use super::thread_heap::ThreadHeap;
use crate::shim::os::prefetch;

pub const MOST_BLOCKS: usize = SLICE_BYTES / 16;

/// Where a page's blocks lie, counting from the start of its slice.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub first: usize,
    pub block_size: usize,
    pub count: usize,
}

impl Geometry {
    pub fn offset_of(self, block: usize) -> usize {
        self.first + block * self.block_size
    }
}

/// A bit for each block of a page.
pub struct BlockSet([u64; MOST_BLOCKS / 64]);

impl BlockSet {
    pub const EMPTY: Self = Self([0; _]);

    pub fn contains(&self, block: usize) -> bool {
        self.0.get(block / 64).is_some_and(|word| word >> (block % 64) & 1 != 0)
    }

    /// The blocks below `count` that it lacks.
    pub fn others(&self, count: usize) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().take(count.div_ceil(64));
        let blocks = words.flat_map(|(word, bits)| {
            let left =
                core::iter::successors(Some(!bits), |left| Some(left & left.wrapping_sub(1)));
            left.take_while(|&it| it != 0).map(move |it| 64 * word + it.trailing_zeros() as usize)
        });
        blocks.take_while(move |&block| block < count)
    }

    /// Returns whether it was new.
    pub fn insert(&mut self, block: usize) -> bool {
        let is_new = !self.contains(block);
        self.0.get_mut(block / 64).map(|word| *word |= 1 << (block % 64)).is_some() && is_new
    }
}

/// A page whose lists no other thread can touch. Others may still free its blocks, onto a list of
/// their own.
pub struct ExclusivePage {
    page: Page,
    /// It is abandoned, and ours only until this is dropped.
    is_claimed: bool,
}

impl ExclusivePage {
    /// Takes the page if any thread may adopt it, and none is working on it.
    pub fn claim_listed(page: Page) -> Option<Self> {
        // SAFETY: the record is mapped, and the adapter allows for any state of it.
        let claim = || unsafe { adapter::mishim_mi_claim_listed(page.0, page.start()) };
        (page.is_adoptable() && claim()).then(|| Self { page, is_claimed: true })
    }

    /// # Safety
    /// The caller has a live block in the page, and no other thread uses `heap` or the caller's
    /// own while the result exists.
    pub unsafe fn holding_block(page: Page, heap: Option<ThreadHeap>) -> Option<Self> {
        if heap.is_some_and(|heap| heap.owns(page)) {
            return Some(Self { page, is_claimed: false });
        }
        // SAFETY: the block keeps the page alive. A page that a thread owns always has this bit.
        let claims = unsafe { AtomicUsize::from_ptr(page.field(PAGE_REMOTE_FREE)) };
        (claims.fetch_or(1, AcqRel) & 1 == 0).then(|| Self { page, is_claimed: true })
    }

    pub fn page(&self) -> Page {
        self.page
    }

    /// None for a page whose lists cannot be rewritten.
    pub fn geometry(&self) -> Option<Geometry> {
        let page = self.page;
        let geometry = Geometry {
            first: page.word(PAGE_START).wrapping_sub(page.start()),
            block_size: page.block_size(),
            count: page.half_word(PAGE_RESERVED).max(page.blocks_touched()),
        };
        let fits = geometry.offset_of(geometry.count) <= SLICE_BYTES;
        (fits && (2..=MOST_BLOCKS).contains(&geometry.count)).then_some(geometry)
    }

    /// Adds the other free blocks to the unlisted ones in `free`. It fails unless they make up
    /// exactly the count that mimalloc keeps, as after a double free they would not.
    pub fn find_free_blocks(&mut self, geometry: Geometry, free: &mut BlockSet) -> Option<()> {
        let (page, size) = (self.page, geometry.block_size as u32);
        // Each link would wait for the cache miss before it. Too many prefetches at once are dropped.
        let step = geometry.block_size.max(64);
        let mut links = (geometry.first..geometry.offset_of(page.blocks_touched())).step_by(step);
        // SAFETY: the page is ours.
        unsafe { adapter::mishim_mi_collect(page.0) };
        for list in [PAGE_FREE, PAGE_LOCAL_FREE] {
            let mut block = page.word(list);
            while block != 0 {
                links.by_ref().take(8).for_each(|offset| prefetch((page.start() + offset) as _));
                let offset =
                    u32::try_from(block.wrapping_sub(page.start() + geometry.first)).ok()?;
                let index =
                    offset.checked_div(size).filter(|index| index * size == offset)? as usize;
                (index < page.blocks_touched() && free.insert(index)).then_some(())?;
                // SAFETY: this is the start of one of the page's blocks, and a free one.
                block = unsafe { *(block as *const usize) };
            }
        }
        (page.blocks_touched()..geometry.count).for_each(|unused| _ = free.insert(unused));
        let found: usize = free.0.iter().map(|word| word.count_ones() as usize).sum();
        (found + page.blocks_in_use() == geometry.count && page.blocks_in_use() > 0).then_some(())
    }

    /// Makes `blocks` the only listed ones.
    ///
    /// # Safety
    /// `geometry` is the page's. The blocks are free and distinct, and there is at least one.
    pub unsafe fn replace_lists(
        &mut self,
        geometry: Geometry,
        blocks: impl DoubleEndedIterator<Item = usize>,
    ) {
        let page = self.page;
        // SAFETY: the page is ours, and the caller vouches for the rest.
        unsafe {
            *page.field::<usize>(PAGE_FREE) = 0;
            *page.field::<usize>(PAGE_LOCAL_FREE) = 0;
            *page.field::<u16>(PAGE_CAPACITY) = geometry.count as u16;
            self.link(geometry, blocks, page.blocks_in_use());
        }
    }

    /// Lists more blocks.
    ///
    /// # Safety
    /// `geometry` is the page's. The blocks are free, distinct and on no list.
    pub unsafe fn add_to_lists(
        &mut self,
        geometry: Geometry,
        blocks: impl DoubleEndedIterator<Item = usize>,
    ) {
        // SAFETY: passed on to the caller.
        unsafe { self.link(geometry, blocks, self.page.half_word(PAGE_RESERVED)) }
    }

    unsafe fn link(
        &mut self,
        geometry: Geometry,
        blocks: impl DoubleEndedIterator<Item = usize>,
        mut reserved: usize,
    ) {
        let page = self.page;
        let mut head = page.word(PAGE_FREE);
        // SAFETY: the page is ours, and the callers were promised free blocks.
        unsafe {
            for block in blocks.rev().map(|block| page.start() + geometry.offset_of(block)) {
                *(block as *mut usize) = core::mem::replace(&mut head, block);
                reserved += 1;
            }
            *page.field::<usize>(PAGE_FREE) = head;
            *page.field::<u16>(PAGE_RESERVED) = reserved as u16;
        }
    }
}

impl Drop for ExclusivePage {
    fn drop(&mut self) {
        if self.is_claimed {
            // SAFETY: we have the claim.
            unsafe { adapter::mishim_mi_unclaim(self.page.0) }
        }
    }
}
