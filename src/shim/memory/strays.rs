//! Blocks of the system allocator's that lie in gaps of the window. There are none unless the
//! address space is so full that `realloc` put one there and no room was left to copy it out.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};

#[unsafe(link_section = ".bss.tables")]
static BLOCKS: [AtomicUsize; 128] = [const { AtomicUsize::new(0) }; _];
static HAVE_EXISTED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn have_existed() -> bool {
    HAVE_EXISTED.load(SeqCst)
}

/// Inlined, so that its callers need no stack frame.
#[inline(always)]
pub fn includes(block: *mut u8) -> bool {
    let mut entries = core::hint::black_box(&BLOCKS[..]).iter();
    entries.any(|entry| entry.load(SeqCst) == block.addr())
}

/// Whether no more should be risked. Half the table is kept for calls that are under way.
#[inline(always)]
pub fn are_too_many() -> bool {
    have_existed()
        && BLOCKS.iter().filter(|entry| entry.load(SeqCst) != 0).count() >= BLOCKS.len() / 2
}

pub(super) fn add(block: *mut u8) {
    HAVE_EXISTED.store(true, SeqCst);
    replace(0, block.addr());
}

/// Call this before any block of the system allocator's is freed or resized.
#[inline(always)]
pub fn forget(block: *mut u8) {
    if have_existed() {
        replace(block.addr(), 0);
    }
}

#[cold]
#[inline(never)]
fn replace(old: usize, new: usize) {
    BLOCKS.iter().find(|entry| entry.compare_exchange(old, new, SeqCst, SeqCst).is_ok());
}
