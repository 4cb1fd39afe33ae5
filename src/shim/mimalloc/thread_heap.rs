//! The pages that one thread owns, and so can use without atomic instructions.

use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::layout::*;
use super::page::{Page, allocate_in};
use super::size_classes::size_class;
use super::{Started, adapter};
use crate::shim::os::thread::{self, offset_of_local};

/// The methods are for the heap's own thread, or for another that keeps it out of the allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadHeap(pub NonZeroUsize);

impl ThreadHeap {
    /// Until mimalloc has served the calling thread, and after it has ended it, that is the address
    /// of a shared heap that has no pages.
    #[inline(always)]
    pub fn current_address() -> usize {
        let variable = offset_of_local!("__mi_theap_default");
        // SAFETY: the variable is a pointer.
        unsafe { thread::read_local(variable) }
    }

    /// None for the shared heap.
    ///
    /// # Safety
    /// `address` is zero, or the current address of a thread that cannot end meanwhile.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Option<Self> {
        let heap = Self(NonZeroUsize::new(address)?);
        // SAFETY: passed on to the caller.
        (unsafe { heap.read::<usize>(THREAD_HEAP_PARENT) } != 0).then_some(heap)
    }

    #[inline(always)]
    pub fn current() -> Option<Self> {
        // SAFETY: it is this thread's.
        unsafe { Self::at(Self::current_address()) }
    }

    #[inline(always)]
    pub(super) unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the offsets are of fields of that type, and the caller has the heap to itself.
        unsafe { ((self.0.get() + offset) as *const T).read() }
    }

    pub fn create_ownerless(_: Started) -> Option<Self> {
        // SAFETY: mimalloc has started.
        NonZeroUsize::new(unsafe { adapter::mishim_mi_create_ownerless_heap() }).map(Self)
    }

    /// # Safety
    /// No other thread is using this heap or the calling thread's. `size` is at most 4 KiB.
    #[inline(always)]
    pub unsafe fn allocate(self, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { allocate_in(self.0.get(), size) }
    }

    /// Whether an ownerless heap has the page, and a block there can be freed with no special work.
    /// The answer is firm only while no other thread is using the heap.
    #[inline(always)]
    pub fn has_plain_page(self, page: Page) -> bool {
        page.word(PAGE_OWNER) == self.0.get()
    }

    /// Frees a block of an ownerless heap's, and returns whether it was one.
    ///
    /// # Safety
    /// No other thread is using the heap. `block` is live, in `page`, and not used again if this
    /// returns true.
    #[inline(always)]
    pub unsafe fn free(self, block: *mut u8, page: Page) -> bool {
        // SAFETY: passed on to the caller.
        self.has_plain_page(page) && unsafe { page.put_shared_block(block) }
    }

    /// # Safety
    /// No other thread is using the heap. `size` is at most 4 KiB.
    #[inline(always)]
    pub unsafe fn pages_for(self, size: usize) -> u32 {
        // SAFETY: each class has a queue, and the rest is passed on to the caller.
        unsafe { self.read(THREAD_QUEUES + size_class(size) * QUEUE_BYTES + QUEUE_LENGTH) }
    }

    /// # Safety
    /// This is the calling thread's heap, and no other is using it. `size` is at most 4 KiB.
    pub unsafe fn add_page_for(self, size: usize) {
        // SAFETY: passed on to the caller.
        unsafe { adapter::mishim_mi_add_page(self.0.get(), size_class(size)) }
    }

    /// Restarts the count of slow calls after which mimalloc looks for empty pages among all of this heap's.
    ///
    /// # Safety
    /// No other thread is using the heap.
    #[inline(always)]
    pub unsafe fn postpone_collection(self) {
        // SAFETY: the field is a `long`, and the rest is passed on to the caller.
        unsafe { ((self.0.get() + THREAD_CALLS_UNCOLLECTED) as *mut usize).write(0) }
    }

    /// Whether freeing a block in a page that no thread owns may make that page this heap's.
    ///
    /// # Safety
    /// No other thread is using the heap.
    pub unsafe fn set_adoption(self, adopts: bool) {
        // SAFETY: passed on to the caller.
        unsafe { adapter::mishim_mi_set_adoption(self.0.get(), adopts) }
    }

    /// The pages that it keeps from other threads.
    ///
    /// # Safety
    /// No other thread is using the heap.
    #[inline(always)]
    pub unsafe fn held_pages(self) -> usize {
        // Frees of other threads' blocks wait in a batch, and keep those blocks' pages in use.
        const PINNED_BY_BATCHES: usize = 8;
        // SAFETY: passed on to the caller.
        unsafe {
            let has_batches = self.read::<usize>(THREAD_BATCHED_BYTES) != 0;
            self.read::<usize>(THREAD_PAGE_COUNT) + usize::from(has_batches) * PINNED_BY_BATCHES
        }
    }

    /// # Safety
    /// This is the calling thread's heap, and no other is using it.
    pub unsafe fn complete_batches(self) {
        // SAFETY: passed on to the caller.
        unsafe { adapter::mishim_mi_complete_batches(self.0.get()) }
    }

    /// Completes its batched frees, and gives up at most `most` pages. Returns how many it did.
    ///
    /// # Safety
    /// No other thread is using this heap or the calling thread's.
    pub unsafe fn shed(self, kept_of_each_size: usize, most: usize) -> usize {
        // SAFETY: passed on to the caller.
        unsafe { adapter::mishim_mi_shed(self.0.get(), kept_of_each_size, most) }
    }

    /// mimalloc keeps a few empty pages of each size, in case they are needed again.
    ///
    /// # Safety
    /// No other thread is using the heap.
    pub unsafe fn free_empty_pages(self) {
        // SAFETY: passed on to the caller.
        unsafe { adapter::mishim_mi_free_empty_pages(self.0.get()) }
    }

    /// Adds a block of another thread's to the batch for its page, unless that needs more work.
    /// mimalloc would do the same, but it picks a batch by bits that most pages have in common.
    ///
    /// # Safety
    /// This is the calling thread's heap, and no other is using it. `block` is live, in `page`,
    /// and not used again if this returns true.
    #[inline(always)]
    pub unsafe fn batch_free(self, block: *mut u8, page: Page) -> bool {
        let field = |offset: usize| (self.0.get() + offset) as *mut usize;
        // Only half of them, because each keeps a page in use.
        let batch = THREAD_BATCHES + page.0 / PAGE_RECORD_BYTES % (BATCH_COUNT / 2) * BATCH_BYTES;
        let (owner, size) = (page.word(PAGE_OWNER), page.block_size());
        // SAFETY: passed on to the caller. A batch may be for any page.
        unsafe {
            let (batched, known) = (*field(THREAD_BATCHED_BYTES), *field(batch));
            // The first block goes through mimalloc, so that the batch is counted as held.
            if batched == 0 || batched + size >= MOST_BATCHED_BYTES || owner & OWNER_FLAGS != 0 {
                return false;
            }
            // It may just have adopted the page, whose fast path would miss a second free of a batched block.
            if thread::has_pointer(owner) {
                return false;
            }
            // Only here is the record's second cache line read, which other threads write to.
            if known != page.0 {
                let is_usual =
                    owner != OWNER_DETACHED && page.word(PAGE_THREAD_HEAP) != self.0.get();
                if known != 0 || !is_usual || !self.read::<bool>(THREAD_BATCH_IS_ENABLED) {
                    return false;
                }
                *field(batch) = page.0;
                *field(batch + BATCH_TAIL) = block as usize;
            }
            *block.cast::<usize>() = field(batch + BATCH_HEAD).replace(block as usize);
            *field(batch + BATCH_LENGTH) += 1;
            *field(THREAD_BATCHED_BYTES) = batched + size;
        }
        true
    }

    /// Whether it owns the page. The answer is firm only while no other thread is using the heap.
    pub fn owns(self, page: Page) -> bool {
        // An abandoned page remembers its last owner, and a freed one has none.
        let is_named = || {
            fence(Acquire);
            page.word(PAGE_THREAD_HEAP) == self.0.get()
        };
        // Asked again, because a thread that adopts the page names its heap before its identity.
        is_named()
            && {
                fence(Acquire);
                !page.is_abandoned()
            }
            && is_named()
    }
}
