//! mimalloc's own figures, in the form in which a zone reports them. They lag behind each thread.

use libmimalloc_sys as mi;

use super::facts::*;
use super::layout::Statistics;

unsafe extern "C" {
    fn mi_stats_get(figures: *mut i64) -> bool;
}

/// A copy of `mi_stats_t`.
struct Figures([i64; BYTES / 8]);

impl Figures {
    fn now() -> Self {
        let mut words = [0; _];
        (words[0], words[1]) = (BYTES as i64, VERSION as i64);
        // SAFETY: the buffer has the structure's size, and starts with its size and version.
        unsafe { mi_stats_get(words.as_mut_ptr()) };
        Self(words)
    }

    fn at(&self, offset: usize) -> usize {
        self.0.get(offset / 8).map_or(0, |&word| word.max(0) as usize)
    }
}

pub fn read() -> Statistics {
    let figures = Figures::now();
    let blocks = figures.at(MALLOCS).saturating_sub(figures.at(FREES));
    Statistics {
        blocks_in_use: blocks.try_into().unwrap_or(u32::MAX),
        size_in_use: figures.at(IN_USE),
        max_size_in_use: figures.at(MOST_COMMITTED).max(figures.at(IN_USE)),
        size_allocated: figures.at(RESERVED),
    }
}

/// Gives idle memory back to the system, and returns how many bytes went.
pub fn collect() -> usize {
    let purged = || Figures::now().at(PURGED);
    let before = purged();
    // SAFETY: any thread may call it at any time.
    unsafe { mi::mi_collect(true) };
    purged().saturating_sub(before)
}

pub fn print() {
    // SAFETY: without a function to call, it writes to standard error.
    unsafe { mi::mi_stats_print_out(None, core::ptr::null_mut()) }
}
