//! mimalloc's two fast paths, done in place.
//!
//! Its own begin with a size check and a null check, which the shim's gate has made already, so
//! taking a block from a free list here costs no more than in plain mimalloc.
//!
//! mimalloc keeps freed blocks on a second list until the first runs out. Here a freed block is the
//! next to be handed out, while it is still in the processor's cache. So mimalloc no longer knows
//! whether a list's blocks are zero, and is never asked for zeros.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU16, AtomicUsize};

use super::adapter;
use super::layout::*;
use super::size_classes::size_class;
use crate::shim::os::{prefetch, thread, unlikely};

/// mimalloc's record of one run of equal blocks. Records are never unmapped.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Page(pub(super) usize);

/// A page's counts are its blocks in use, and above them its allocations.
const ONE_ALLOCATION: usize = 1 << 16;
/// One in this many of a page's allocations goes the long way, so that housekeeping gets a turn.
const ALLOCATIONS_BETWEEN_TURNS: usize = 512;

/// What [`Page::put_block`] did.
pub enum Put {
    Done,
    /// The page is another thread's or nobody's, or needs more work.
    NotOwned,
    /// The page is this thread's, and would be left empty.
    Last,
    /// The block is the latest that the page's owner freed.
    AlreadyFree,
}

/// Takes a block of at least `size` bytes from the free lists of a thread's heap. They are empty
/// until mimalloc has served the thread.
///
/// # Safety
/// `size` is at most [`SMALL_BYTES`]. `heap` is the calling thread's, and no other is using it.
#[inline(always)]
pub unsafe fn take_block(heap: usize, size: usize) -> Option<(*mut u8, Page)> {
    // SAFETY: passed on to the caller.
    unsafe { Page::serving(heap, size).take_block() }
}

/// The same from the first page in the queue of its class, which also serves sizes that the table lacks.
///
/// # Safety
/// No other thread is using `heap`, and `size` is at most eight times [`SMALL_BYTES`].
#[inline(always)]
pub unsafe fn take_queued_block(heap: usize, size: usize) -> Option<(*mut u8, Page)> {
    // SAFETY: passed on to the caller.
    unsafe { Page::first_for(heap, size)?.take_block() }
}

/// The same, or else through mimalloc's slow path.
///
/// # Safety
/// As for [`take_queued_block`]. No other thread is using the calling thread's heap.
#[inline(always)]
pub(super) unsafe fn allocate_in(heap: usize, size: usize) -> *mut u8 {
    // SAFETY: passed on to the caller.
    unsafe {
        match take_queued_block(heap, size) {
            Some((block, _)) => block,
            None => adapter::mishim_mi_allocate(heap, size.max(16)),
        }
    }
}

impl Page {
    /// # Safety
    /// No other thread is using the heap that owns the page, or it is the shared empty one, which
    /// is never written.
    #[inline(always)]
    pub unsafe fn take_block(self) -> Option<(*mut u8, Self)> {
        // SAFETY: only this thread touches the free lists of its pages.
        unsafe {
            let block = *self.field::<*mut u8>(PAGE_FREE);
            let counts = *self.field::<usize>(PAGE_COUNTS) + ONE_ALLOCATION + 1;
            if block.is_null()
                || (counts / ONE_ALLOCATION).is_multiple_of(ALLOCATIONS_BETWEEN_TURNS)
            {
                unlikely();
                return None;
            }
            let next = *block.cast::<*mut u8>();
            *self.field::<*mut u8>(PAGE_FREE) = next;
            prefetch(next);
            *self.field::<usize>(PAGE_COUNTS) = counts;
            Some((block, self))
        }
    }

    /// The page from which a thread takes blocks of this size.
    ///
    /// # Safety
    /// As for [`take_block`].
    #[inline(always)]
    unsafe fn serving(heap: usize, size: usize) -> Self {
        // Rounding to 16 bytes passes over mimalloc's 8-byte blocks, which are aligned to only 8.
        let entry = THREAD_PAGES + ((size + 15) & !15);
        // SAFETY: a heap's table has a page for each word count up to SMALL_BYTES.
        unsafe { Self(*((heap + entry) as *const usize)) }
    }

    /// # Safety
    /// As for [`take_queued_block`].
    #[inline(always)]
    pub unsafe fn first_for(heap: usize, size: usize) -> Option<Self> {
        let queue = heap + THREAD_QUEUES + size_class(size) * QUEUE_BYTES;
        // SAFETY: each class has a queue, which begins with null or a page.
        Some(Self(unsafe { *(queue as *const usize) }))
            .filter(|page| page.0 != 0 && page.block_size() >= size)
    }

    /// # Safety
    /// `block` is a live block of mimalloc's.
    #[inline(always)]
    pub unsafe fn of(block: *mut u8) -> Self {
        // Every page is one slice long.
        Self::record_of(block as usize)
    }

    /// The page that begins in the slice at `address`, if one does. Another thread may be changing
    /// it, so its figures are good only for estimates.
    ///
    /// # Safety
    /// `address` is in an area that has been opened.
    pub unsafe fn starting_at(address: usize) -> Option<Self> {
        let record = Self::record_of(address);
        (record.word(PAGE_FIRST) == record.0 && record.block_size() != 0).then_some(record)
    }

    #[inline(always)]
    fn record_of(address: usize) -> Self {
        Self(
            (address & !(AREA_BYTES - 1))
                | (address % AREA_BYTES / SLICE_BYTES * PAGE_RECORD_BYTES),
        )
    }

    #[inline(always)]
    pub(super) fn field<T>(self, offset: usize) -> *mut T {
        (self.0 as *mut u8).wrapping_add(offset).cast()
    }

    #[inline(always)]
    pub(super) fn word(self, offset: usize) -> usize {
        // SAFETY: every constructor yields a mapped record, and the offsets are of aligned words.
        unsafe { AtomicUsize::from_ptr(self.field(offset)) }.load(Relaxed)
    }

    #[inline(always)]
    pub fn block_size(self) -> usize {
        self.word(PAGE_BLOCK_SIZE)
    }

    /// Includes blocks that other threads have freed and the owner has yet to collect.
    pub fn blocks_in_use(self) -> usize {
        self.word(PAGE_COUNTS) & 0xffff
    }

    /// Whether some of those are such blocks.
    pub fn has_uncollected_frees(self) -> bool {
        self.word(PAGE_REMOTE_FREE) & !1 != 0 && !self.is_abandoned()
    }

    #[inline(always)]
    pub(super) fn half_word(self, offset: usize) -> usize {
        // SAFETY: the record is mapped and the field is aligned.
        unsafe { AtomicU16::from_ptr(self.field(offset)) }.load(Relaxed).into()
    }

    /// The blocks that mimalloc has written to so far.
    #[inline(always)]
    pub fn blocks_touched(self) -> usize {
        self.half_word(PAGE_CAPACITY)
    }

    /// Those that it could hand out, with the untouched ones.
    pub fn free_blocks(self) -> usize {
        self.half_word(PAGE_RESERVED).saturating_sub(self.blocks_in_use())
    }

    /// Whether some free blocks are on no list; see [`super::free_lists`].
    #[inline(always)]
    pub fn has_unlisted_blocks(self) -> bool {
        self.half_word(PAGE_RESERVED) < self.blocks_touched()
    }

    /// The address of its first slice.
    pub fn start(self) -> usize {
        (self.0 & !(AREA_BYTES - 1)) | (self.0 % AREA_BYTES / PAGE_RECORD_BYTES * SLICE_BYTES)
    }

    /// Whether the calling thread owns it.
    pub fn is_own(self) -> bool {
        self.word(PAGE_OWNER) & !OWNER_FLAGS == thread::pointer()
    }

    /// Whether no thread owns it, and the one with this heap did last.
    #[inline(always)]
    pub fn was_abandoned_by(self, heap: usize) -> bool {
        self.is_abandoned() && self.word(PAGE_THREAD_HEAP) == heap
    }

    #[inline(always)]
    pub(super) fn is_abandoned(self) -> bool {
        self.word(PAGE_OWNER) & !OWNER_FLAGS <= OWNER_ADOPTABLE
    }

    /// Makes the page safe from the threads that a fork has lost, wherever in mimalloc they were.
    ///
    /// # Safety
    /// The calling thread is the only one.
    pub unsafe fn forget_other_threads(self) {
        const NOBODY: usize = 1 << 62;
        // Small numbers stand for abandoned pages and for mimalloc's own.
        let owner = self.word(PAGE_OWNER);
        // SAFETY: the record is mapped, and nobody else is using it.
        unsafe {
            // A new thread gets a lost one's stack, and with it its identity.
            if owner >= 4096 && owner & !15 != thread::pointer() & !15 {
                *self.field::<usize>(PAGE_OWNER) = owner | NOBODY;
            } else if self.is_adoptable() {
                adapter::mishim_mi_list_again(self.0, self.start());
            }
        }
    }

    /// Whether the page says that it is listed for any thread to take, and none is working on it.
    pub fn is_adoptable(self) -> bool {
        self.word(PAGE_OWNER) & !OWNER_FLAGS == OWNER_ADOPTABLE
            && self.word(PAGE_REMOTE_FREE) & 1 == 0
    }

    /// Frees `block` if that takes only a push onto this thread's list, and leaves the page in use.
    ///
    /// # Safety
    /// `block` is live, in this page, and not used again once it is freed.
    #[inline(always)]
    pub unsafe fn put_block(self, block: *mut u8) -> Put {
        let head = self.word(PAGE_FREE);
        if head == block.addr() {
            unlikely();
            return Put::AlreadyFree;
        }
        // Any flag makes the owner differ too.
        if !thread::has_pointer(self.word(PAGE_OWNER)) {
            return Put::NotOwned;
        }
        // SAFETY: this thread owns the page, and the caller gives up the block.
        if unsafe { self.push_if(block, head, |in_use| in_use > 0) } {
            Put::Done
        } else {
            Put::Last
        }
    }

    /// Frees `block` if mimalloc is keeping its page even while empty, as it does for a program
    /// that allocates and frees one block over and over.
    ///
    /// # Safety
    /// [`Self::put_block`] has just answered [`Put::Last`] for it.
    #[inline(always)]
    pub unsafe fn put_last_block(self, block: *mut u8) -> bool {
        // SAFETY: that answer shows that this thread owns the page.
        unsafe {
            self.push_if(block, self.word(PAGE_FREE), |in_use| {
                in_use == 0 && *self.field::<u8>(PAGE_RETIRED) != 0
            })
        }
    }

    /// Frees `block`, unless it shows as free already. An empty page stays with its heap.
    ///
    /// # Safety
    /// No other thread is using the heap that owns the page, which has no flags. `block` is live, in
    /// this page, and not used again if this returns true.
    #[inline(always)]
    pub(super) unsafe fn put_shared_block(self, block: *mut u8) -> bool {
        let head = self.word(PAGE_FREE);
        // SAFETY: passed on to the caller.
        head != block.addr() && unsafe { self.push_if(block, head, |in_use| in_use >= 0) }
    }

    /// `page_stays` gets the count of blocks left in use, which a double free can make negative.
    #[inline(always)]
    unsafe fn push_if(
        self,
        block: *mut u8,
        head: usize,
        page_stays: impl FnOnce(i16) -> bool,
    ) -> bool {
        // SAFETY: this thread owns the page, and the caller gives up the block.
        unsafe {
            let counts = self.field::<usize>(PAGE_COUNTS).read().wrapping_sub(1);
            if !page_stays(counts as i16) {
                return false;
            }
            *block.cast::<usize>() = head;
            *self.field::<usize>(PAGE_COUNTS) = counts;
            *self.field::<*mut u8>(PAGE_FREE) = block;
        }
        true
    }
}
