//! An entry for each thread that has used mimalloc. Entries are never unmapped, whereas a thread's
//! own storage can go without notice.

use core::arch::global_asm;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::block_cache::BlockCache;
use super::gate::Gate;
use crate::shim::memory::accounts::ACCOUNTS;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::sys;
use crate::shim::os::thread::{self, offset_of_local};

#[repr(C, align(64))]
pub struct Entry {
    pub gate: Gate,
    /// It should give up its spare pages, so that they can get holes.
    pub must_shed: AtomicBool,
    /// It has waited too long for its present pause to end.
    pub has_given_up: AtomicBool,
    /// The thread pointer; zero if the entry is vacant.
    thread: AtomicUsize,
    /// Its part of the pages that threads own.
    pub held_pages: AtomicUsize,
    /// When the manager closed its gate.
    pub closed_at: AtomicUsize,
    pub cache: BlockCache,
}

/// Few, since the first block counts against a limit on locked memory.
const BLOCK_ENTRIES: usize = 64;
type Block = [Entry; BLOCK_ENTRIES];

struct Table {
    entry_count: AtomicUsize,
    blocks: [AtomicPtr<Block>; 2048],
}

// SAFETY: zeros are valid atomics.
#[unsafe(link_section = ".bss.tables")]
static TABLE: Table = unsafe { core::mem::zeroed() };

/// The entry of every thread that has none. Its gate never opens.
static NOBODY: Entry = Entry {
    gate: Gate { word: AtomicUsize::new(Gate::SHUT), is_inside: AtomicUsize::new(0) },
    must_shed: AtomicBool::new(false),
    has_given_up: AtomicBool::new(false),
    thread: AtomicUsize::new(0),
    held_pages: AtomicUsize::new(0),
    closed_at: AtomicUsize::new(0),
    cache: BlockCache::closed(),
};

global_asm!(
    ".section .tdata.mishim_entry,\"awT\",%progbits",
    ".globl mishim_entry",
    ".hidden mishim_entry",
    ".type mishim_entry,%tls_object",
    ".balign 8",
    "mishim_entry: .quad {nobody}",
    ".text",
    nobody = sym NOBODY,
);

#[inline(always)]
pub fn own() -> &'static Entry {
    let variable = offset_of_local!("mishim_entry");
    // SAFETY: the variable always points to an entry.
    unsafe { &*(thread::read_local(variable) as *const Entry) }
}

/// Gives the calling thread an entry, or none.
pub fn set_own(entry: Option<&'static Entry>) {
    let variable = thread::pointer().wrapping_add(offset_of_local!("mishim_entry")) as *mut &Entry;
    // SAFETY: it is this thread's variable.
    unsafe { variable.write_volatile(entry.unwrap_or(&NOBODY)) };
}

pub fn at(index: usize) -> Option<&'static Entry> {
    // SAFETY: the pointer is null or to zeroed atomics that `add` mapped for ever.
    unsafe { TABLE.blocks.get(index / BLOCK_ENTRIES)?.load(Acquire).as_ref() }?
        .get(index % BLOCK_ENTRIES)
}

pub fn length() -> usize {
    TABLE.entry_count.load(SeqCst)
}

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    (0..length()).filter_map(at)
}

fn add() -> Option<&'static Entry> {
    let index = TABLE.entry_count.fetch_add(1, SeqCst);
    let slot = TABLE.blocks.get(index / BLOCK_ENTRIES)?;
    if slot.load(Acquire).is_null() {
        let block = sys::map(0, size_of::<Block>(), sys::READ_WRITE, sys::ANONYMOUS).ok()?;
        if slot.compare_exchange(core::ptr::null_mut(), block as _, SeqCst, SeqCst).is_err() {
            // SAFETY: nobody has seen the mapping.
            let _ = unsafe { sys::unmap(block, size_of::<Block>()) };
        }
    }
    at(index)
}

/// Finds an entry for the calling thread.
pub fn claim() -> Option<&'static Entry> {
    let own = thread::pointer();
    let take = |entry: &&Entry| {
        let is_taken = entry.thread.load(Relaxed) == 0
            && entry.thread.compare_exchange(0, own, SeqCst, Relaxed).is_ok();
        ACCOUNTS.threads.add(is_taken.into());
        is_taken
    };
    // A thread that first calls after its exit handlers leaves its entry to the next on its stack.
    let left = entries().find(|entry| entry.thread.load(Relaxed) == own);
    let vacant = || entries().filter(|entry| entry.thread.load(Relaxed) == 0).find(take);
    left.or_else(vacant).or_else(|| core::iter::from_fn(add).find(take))
}

impl Entry {
    pub fn is_nobodys(&self) -> bool {
        core::ptr::eq(self, &NOBODY)
    }

    pub fn is_own(&self) -> bool {
        core::ptr::eq(self, own())
    }

    /// The pages that its thread keeps from others.
    ///
    /// # Safety
    /// `heap` is that thread's, and no other is using it.
    #[inline(always)]
    pub unsafe fn count_held_pages(&self, heap: Option<ThreadHeap>) -> usize {
        const PINNED_BY_CACHE: usize = 2;
        // SAFETY: passed on to the caller.
        let own = heap.map_or(0, |heap| unsafe { heap.held_pages() });
        own + usize::from(self.cache.is_open()) * PINNED_BY_CACHE
    }

    pub fn set_held_pages(&self, pages: usize) {
        ACCOUNTS.held.add(
            pages.wrapping_sub(self.held_pages.swap(pages, Relaxed)).wrapping_mul(SLICE_BYTES),
        );
    }

    pub fn vacate(&self) {
        self.gate.shut();
        self.cache.abandon();
        self.set_held_pages(0);
        self.must_shed.store(false, Relaxed);
        self.gate.leave();
        if self.thread.swap(0, Release) != 0 {
            ACCOUNTS.threads.subtract(1);
        }
    }
}
