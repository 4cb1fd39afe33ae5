//! The pages that one thread owns, and so can use without atomic instructions.

use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use super::api::size_class;
use super::layout::*;
use super::page::Page;
use crate::shim::os::thread::{self, offset_of_local};

unsafe extern "C" {
    fn _mi_theap_free_batch_collect(heap: usize);
    fn _mi_page_abandon(page: Page, queue: usize, owner_is_done: bool);
}

/// The methods are for the heap's own thread, or for another that keeps it out of the allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadHeap(pub NonZeroUsize);

impl ThreadHeap {
    /// None until mimalloc has served the calling thread, and after it has ended it.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        let variable = offset_of_local!("__mi_theap_default");
        // SAFETY: the variable always points to a thread heap.
        unsafe {
            let heap = Self(NonZeroUsize::new(thread::read_local(variable))?);
            (heap.read::<usize>(THREAD_HEAP_PARENT) != 0).then_some(heap)
        }
    }

    #[inline(always)]
    pub(super) unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the offsets are of fields of that type, and the caller has the heap to itself.
        unsafe { ((self.0.get() + offset) as *const T).read() }
    }

    /// A number that changes when [`Self::held_bytes`] is likely to have.
    ///
    /// # Safety
    /// No other thread is using the heap.
    #[inline(always)]
    pub unsafe fn signature(self) -> usize {
        // SAFETY: passed on to the caller.
        unsafe {
            2 * self.read::<usize>(THREAD_PAGE_COUNT)
                + usize::from(self.read::<usize>(THREAD_BATCHED_BYTES) != 0)
        }
    }

    /// The memory that it keeps from other threads.
    ///
    /// # Safety
    /// No other thread is using the heap.
    pub unsafe fn held_bytes(self) -> usize {
        // Frees of other threads' blocks wait in a batch, and keep those blocks' pages in use.
        const PINNED_BY_BATCHES: usize = 1 << 20;
        let medium_classes = size_class(SLICE_BLOCK_BYTES + 1)..=size_class(SHARED_BLOCK_BYTES);
        // SAFETY: passed on to the caller. Each class has a queue.
        unsafe {
            let length = |class| {
                self.read::<u32>(THREAD_QUEUES + class * QUEUE_BYTES + QUEUE_LENGTH) as usize
            };
            let medium_pages: usize = medium_classes.map(length).sum();
            let signature = self.signature();
            signature / 2 * SLICE_BYTES
                + medium_pages * (MEDIUM_PAGE_BYTES - SLICE_BYTES)
                + signature % 2 * PINNED_BY_BATCHES
        }
    }

    /// Completes its batched frees, and gives up pages, those of large blocks first, until it holds
    /// only `kept` bytes or `most_pages` are spent. Empty ones go to the arenas, and the rest to
    /// whichever thread next needs their size.
    ///
    /// # Safety
    /// No other thread is using this heap or the calling thread's.
    pub unsafe fn abandon_pages(self, kept: usize, most_pages: &mut usize) {
        // SAFETY: passed on to the caller. mimalloc does the same when a thread ends.
        unsafe {
            _mi_theap_free_batch_collect(self.0.get());
            let mut excess = self.held_bytes().saturating_sub(kept);
            for queue in (0..SIZE_CLASSES).rev().map(|class| THREAD_QUEUES + class * QUEUE_BYTES) {
                while let (page @ 1.., 1.., 1..) =
                    (self.read(queue + QUEUE_LAST), excess, *most_pages)
                {
                    excess = excess.saturating_sub(Page(page).shared_bytes().unwrap_or(0));
                    *most_pages -= 1;
                    // An adopter would take it for one that is listed as empty.
                    *Page(page).field::<u8>(PAGE_RETIRED) = 0;
                    _mi_page_abandon(Page(page), self.0.get() + queue, false);
                }
            }
        }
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
        // SAFETY: passed on to the caller. A batch may be for any shared page of an arena.
        unsafe {
            let (batched, known) = (*field(THREAD_BATCHED_BYTES), *field(batch));
            // The first block goes through mimalloc, so that the heap's signature is looked at.
            if batched == 0 || batched + size >= MOST_BATCHED_BYTES || owner & OWNER_FLAGS != 0 {
                return false;
            }
            // Only here is the record's second cache line read, which other threads write to.
            if known != page.0 {
                let is_usual = size <= SLICE_BLOCK_BYTES
                    && page.is_in_arena()
                    && owner != OWNER_DETACHED
                    && page.word(PAGE_THREAD_HEAP) != self.0.get();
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
