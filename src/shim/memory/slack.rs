//! Slack: a few free blocks in each of a thread's pages.
//!
//! A thread goes round its pages of one size, and takes what was freed in each since its last visit. A steady
//! heap, such as a cache of equal objects, fills them almost exactly. Each visit then finds one block, and
//! every request takes mimalloc's slow path. So the thread adds pages until its visits pay.

use super::accounts::ACCOUNTS;
use super::ledger::MIB;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::size_classes::{block_size_below, size_class};
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::thread;

const WANTED_BLOCKS: usize = 8;
const MOST_WANTED_BYTES: usize = SLICE_BYTES / 8;
/// All pages share this, beyond what rounding to a size class has left of the promise's quarter.
const ALLOWANCE_BYTES: usize = 16 * MIB;

/// What a visit should find. On average a page then has half as much free.
fn wanted_bytes(block_size: usize) -> usize {
    // At worst every block only just missed the class below. glibc adds 16 bytes to that.
    let on_glibc = SLICE_BYTES / block_size * (block_size_below(block_size) + 16);
    let allowance = ALLOWANCE_BYTES / (ACCOUNTS.in_slices.get() / SLICE_BYTES).max(1);
    let affordable = (on_glibc + on_glibc / 4 + allowance).saturating_sub(SLICE_BYTES);
    (WANTED_BLOCKS * block_size).min(MOST_WANTED_BYTES).min(affordable)
}

/// Has `allocate` take a block from the calling thread's heap, which first gets a page if one is due.
///
/// # Safety
/// This is inside a [call](super::threads::Call). The size is at most 4 KiB, and `allocate` gives
/// null or a block for it.
#[inline(always)]
pub unsafe fn keep_for(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let shortfall = thread::state().memory.shortfalls.get(size_class(size));
    let (Some(heap), Some(shortfall)) = (ThreadHeap::current(), shortfall) else {
        return allocate();
    };
    // SAFETY: passed on to the caller.
    unsafe {
        let visited = Page::first_for(heap.0.get(), size);
        if shortfall.get() > 2 * SLICE_BYTES as i32 {
            shortfall.set(0);
            heap.add_page_for(size);
        }
        let block = allocate();
        let page = (!block.is_null()).then(|| Page::of(block));
        // What other threads have freed is counted only once it is collected.
        if let Some(page) = page.filter(|it| page != visited && !it.has_uncollected_frees()) {
            let wanted = wanted_bytes(page.block_size()) as i32;
            let found = ((page.free_blocks() + 1) * page.block_size()) as i32;
            // Credit lasts one round of the pages, so a run of full ones among emptier ones adds nothing.
            let least = wanted.saturating_mul(-(heap.pages_for(size) as i32));
            shortfall.set(shortfall.get().saturating_add(wanted - found).max(least));
        }
        block
    }
}
