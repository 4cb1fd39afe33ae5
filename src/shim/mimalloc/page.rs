//! mimalloc's two fast paths, done in place.
//!
//! Its own begin with a size check and a null check, which the shim's gate has made already, so
//! taking a block from a free list here costs no more than in plain mimalloc.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use super::layout::*;
use crate::shim::os::thread::{self, offset_of_local};

/// mimalloc's record of one run of equal blocks. Records are never unmapped while their arena is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Page(pub(super) usize);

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

/// Takes a block of at least `size` bytes from the calling thread's free lists. They are empty
/// until mimalloc has served the thread.
///
/// # Safety
/// `size` is at most [`SMALL_BYTES`].
#[inline(always)]
pub unsafe fn take_block(size: usize) -> Option<(*mut u8, Page)> {
    // SAFETY: passed on to the caller. Only this thread touches the free lists of its pages.
    unsafe {
        let page = Page::serving(size);
        let block = *page.field::<*mut u8>(PAGE_FREE);
        if block.is_null() {
            return None;
        }
        *page.field::<*mut u8>(PAGE_FREE) = *block.cast();
        // One more block in use, and one more allocation.
        *page.field::<usize>(PAGE_COUNTS) += 0x1_0001;
        Some((block, page))
    }
}

/// Like [`take_block`], but first puts the blocks that this thread has freed back in service, which
/// is the commonest thing that mimalloc's slow path does.
///
/// # Safety
/// [`take_block`] has just found nothing for this size.
#[inline(always)]
pub unsafe fn take_recycled_block(size: usize) -> Option<(*mut u8, Page)> {
    // SAFETY: as in `take_block`. The shared empty page has no freed blocks, so is never written.
    unsafe {
        let page = Page::serving(size);
        let freed = *page.field::<*mut u8>(PAGE_LOCAL_FREE);
        // Only mimalloc resets the count of allocations, which is then halfway to overflowing.
        if freed.is_null() || *page.field::<usize>(PAGE_COUNTS) & 0x8000_0000 != 0 {
            return None;
        }
        *page.field::<*mut u8>(PAGE_FREE) = freed;
        *page.field::<*mut u8>(PAGE_LOCAL_FREE) = core::ptr::null_mut();
        *page.field::<bool>(PAGE_FREE_IS_ZERO) = false;
        *page.field::<u8>(PAGE_RETIRED) = 0;
        take_block(size)
    }
}

impl Page {
    /// The page from which the calling thread takes blocks of this size.
    ///
    /// # Safety
    /// `size` is at most [`SMALL_BYTES`].
    #[inline(always)]
    unsafe fn serving(size: usize) -> Self {
        // Rounding to 16 bytes passes over mimalloc's 8-byte blocks, which are aligned to only 8.
        let entry = THREAD_PAGES + ((size + 15) & !15);
        let thread_heap = offset_of_local!("__mi_theap_default");
        // SAFETY: the variable always points to a thread heap, whose table has a page for each word
        // count up to SMALL_BYTES.
        unsafe { Self(*((thread::read_local(thread_heap) + entry) as *const usize)) }
    }

    /// # Safety
    /// `block` is a live block of mimalloc's.
    #[inline(always)]
    pub unsafe fn of(block: *mut u8) -> Self {
        // SAFETY: the block's slice has a record, which points to the first record of its page.
        unsafe { Self(*Self::record_of(block as usize).field(PAGE_FIRST)) }
    }

    /// The page that begins in the slice at `address`, if one does. Another thread may be changing
    /// it, so its figures are good only for estimates.
    ///
    /// # Safety
    /// `address` is in an arena, in a slice that mimalloc has handed out at some time.
    pub unsafe fn starting_at(address: usize) -> Option<Self> {
        let record = Self::record_of(address);
        (record.word(PAGE_FIRST) == record.0 && record.block_size() != 0).then_some(record)
    }

    /// Where the records of some slices of one area lie. Zeros there stand for "no page".
    pub fn records_of(slices: Range<usize>) -> Range<usize> {
        Self::record_of(slices.start).0..Self::record_of(slices.end - 1).0 + PAGE_RECORD_BYTES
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
        (self.0 + offset) as *mut T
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

    /// Whether some free blocks are on no list; see [`super::free_lists`].
    #[inline(always)]
    pub fn has_unlisted_blocks(self) -> bool {
        self.half_word(PAGE_RESERVED) < self.blocks_touched()
    }

    /// The address of its first slice.
    pub fn start(self) -> usize {
        (self.0 & !(AREA_BYTES - 1)) | (self.0 % AREA_BYTES / PAGE_RECORD_BYTES * SLICE_BYTES)
    }

    /// The length of its slices, unless it holds a single block.
    pub fn shared_bytes(self) -> Option<usize> {
        match self.block_size() {
            ..=SLICE_BLOCK_BYTES => Some(SLICE_BYTES),
            size => (size <= SHARED_BLOCK_BYTES).then_some(MEDIUM_PAGE_BYTES),
        }
    }

    /// Whether none of its memory had been used since the kernel zeroed it.
    pub fn was_zero(self) -> bool {
        // SAFETY: the record is mapped.
        unsafe { AtomicBool::from_ptr(self.field(PAGE_WAS_ZERO)) }.load(Relaxed)
    }

    pub(super) fn is_in_arena(self) -> bool {
        self.half_word(PAGE_MEMORY_KIND) == MEMORY_IN_ARENA
    }

    pub(super) fn is_abandoned(self) -> bool {
        self.word(PAGE_OWNER) & !OWNER_FLAGS <= OWNER_ADOPTABLE
    }

    /// Whether every pointer handed out is the start of its block, which alignment can prevent.
    #[inline(always)]
    pub fn holds_whole_blocks(self) -> bool {
        self.word(PAGE_OWNER) & INTERIOR_POINTERS_FLAG == 0
    }

    /// The start of the block that holds `pointer`, which alignment may have moved.
    #[inline(always)]
    pub(super) fn start_of(self, pointer: *mut u8) -> *mut u8 {
        if self.holds_whole_blocks() {
            return pointer;
        }
        let offset = pointer.addr().wrapping_sub(self.word(PAGE_START));
        pointer.wrapping_sub(offset.checked_rem(self.block_size()).unwrap_or(0))
    }

    /// Gives the page an owner that no thread can be, unless the calling thread or none owns it.
    ///
    /// # Safety
    /// The calling thread is the only one.
    pub unsafe fn disown_unless_ours(self) {
        const NOBODY: usize = 1 << 62;
        // Small numbers stand for abandoned pages and for mimalloc's own.
        let owner = self.word(PAGE_OWNER);
        if owner >= 4096 && owner & !15 != thread::pointer() & !15 {
            // SAFETY: the record is mapped, and nobody else is writing to it.
            unsafe { *self.field::<usize>(PAGE_OWNER) = owner | NOBODY };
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
        let head = self.word(PAGE_LOCAL_FREE);
        if head == block.addr() {
            return Put::AlreadyFree;
        }
        // Any flag makes the owner differ too: a full page, or one with aligned blocks.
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
            self.push_if(block, self.word(PAGE_LOCAL_FREE), |in_use| {
                in_use == 0 && *self.field::<u8>(PAGE_RETIRED) != 0
            })
        }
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
            *self.field::<*mut u8>(PAGE_LOCAL_FREE) = block;
        }
        true
    }
}
