//! Reading a stack that may be broken, without a fault.
//!
//! A thread asks the kernel once about each page of its own stack. Any other page, such as a
//! coroutine's, may be unmapped later, so it is asked about in every walk. After a guess it may be
//! anybody's and go at any moment, so then the kernel does the reading.

use crate::shim::os::thread_state::StackBounds;
use crate::shim::os::{futex, sandbox, sys};

/// No page is smaller.
const PAGE: usize = 4096;
/// A stack pointer further than this below the known part belongs to another stack. The kernel
/// leaves twice as much free below the main thread's.
const LONGEST_LEAP: usize = 64 << 20;

pub struct Stack {
    low: usize,
    length: usize,
    other_page: usize,
    /// The walk has passed a frame without unwind tables.
    pub is_guessing: bool,
}

/// The thread's own stack, from some frame to the top.
#[derive(Clone, Copy)]
pub struct Words {
    first: *const u64,
    count: usize,
}

impl Words {
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<u64> {
        // SAFETY: the words are aligned, and the kernel has found their pages readable.
        (index < self.count).then(|| unsafe { self.first.add(index).read_volatile() })
    }
}

impl Stack {
    /// `top` is an address in the thread's own stack, above all its frames.
    #[inline(always)]
    pub fn new(sp: usize, top: usize, bounds: &StackBounds) -> Self {
        if sp.wrapping_sub(bounds.lowest_seen.get()) > LONGEST_LEAP {
            extend(bounds, sp, top);
        }
        let low = Some(bounds.lowest_seen.get()).filter(|&low| low != 0).unwrap_or(top);
        Self {
            low,
            length: (top & !7).saturating_sub(low),
            other_page: usize::MAX,
            is_guessing: false,
        }
    }

    /// None if `sp` is on another stack.
    #[inline(always)]
    pub fn words_from(&self, sp: usize) -> Option<Words> {
        let bytes = self.length.checked_sub(sp.wrapping_sub(self.low))?;
        sp.is_multiple_of(8).then_some(Words { first: sp as *const u64, count: bytes / 8 })
    }

    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let address = address & !7;
        if address.wrapping_sub(self.low) >= self.length && address / PAGE != self.other_page {
            if self.is_guessing {
                return copy_word(address);
            }
            futex::can_read(address).then_some(())?;
            self.other_page = address / PAGE;
        }
        // SAFETY: the word is aligned, and the kernel has found its page readable.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}

#[cold]
#[inline(never)]
fn copy_word(address: usize) -> Option<usize> {
    sandbox::unless_any_filter(|| sys::copy_word(address))?.ok()
}

#[cold]
fn extend(bounds: &StackBounds, sp: usize, top: usize) {
    if bounds.lowest_seen.get() == 0 {
        bounds.lowest_seen.set(top & !(PAGE - 1));
    }
    let (start, end) = (sp & !(PAGE - 1), bounds.lowest_seen.get());
    if start >= bounds.floor.get() && end.wrapping_sub(start) <= LONGEST_LEAP {
        match (start..end).step_by(PAGE).find(|&page| !futex::can_read(page)) {
            Some(gap) => bounds.floor.set(gap + PAGE),
            None => bounds.lowest_seen.set(start),
        }
    }
}
