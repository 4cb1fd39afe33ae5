//! Where a block is to be found just after it was freed.

use super::layout::*;
use super::page::Page;
use super::thread_heap::ThreadHeap;
use crate::shim::os::thread;

impl Page {
    /// Whether the block heads one of the page's lists, or the page has no block in use. Any thread
    /// may ask: a block leaves the lists, and is counted, before it is handed out.
    #[inline(always)]
    pub fn shows_as_free(self, block: *mut u8) -> bool {
        let block = block.addr();
        self.blocks_in_use() == 0
            || self.word(PAGE_LOCAL_FREE) == block
            || self.word(PAGE_FREE) == block
            || self.word(PAGE_REMOTE_FREE) & !1 == block
    }

    /// Frees a block as another thread's, at once. The calling thread needs no heap, and gets none.
    ///
    /// # Safety
    /// `block` is live, in this page, and not used again. No other thread is using the caller's heap.
    pub unsafe fn free_unbatched(self, block: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { super::adapter::mishim_mi_free_unbatched(self.0, block) }
    }

    /// Runs mimalloc's `free`, which may adopt the page and put the block on its second list.
    /// It is then moved to the one list that the fast paths look at.
    ///
    /// # Safety
    /// `block` is live, in this page, and not used again. No other thread is using the calling
    /// thread's heap.
    #[inline(always)]
    pub unsafe fn free(self, block: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { libmimalloc_sys::mi_free(block.cast()) };
        if self.word(PAGE_OWNER) == thread::pointer() && self.word(PAGE_LOCAL_FREE) == block.addr()
        {
            // SAFETY: this thread owns the page, and the block heads its list.
            unsafe {
                let next = block.cast::<usize>().replace(self.word(PAGE_FREE));
                *self.field::<usize>(PAGE_LOCAL_FREE) = next;
                *self.field::<*mut u8>(PAGE_FREE) = block;
            }
        }
    }
}

impl ThreadHeap {
    /// Whether the block is the latest in one of the batches of other threads' blocks.
    ///
    /// # Safety
    /// No other thread is using the heap.
    #[inline(never)]
    pub unsafe fn has_batched(self, block: *mut u8) -> bool {
        let head = |batch| THREAD_BATCHES + batch * BATCH_BYTES + BATCH_HEAD;
        // SAFETY: passed on to the caller.
        unsafe {
            self.read::<usize>(THREAD_BATCHED_BYTES) != 0
                && (0..BATCH_COUNT).any(|batch| self.read::<*mut u8>(head(batch)) == block)
        }
    }
}
