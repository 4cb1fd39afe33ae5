//! The mappings that hold the sampler's tables, so that they can be given back after an attach.
//!
//! A thread may be stopped anywhere in the sampler, so the addresses stay mapped. They read as
//! zeros afterwards, which every table allows.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use crate::shim::os::{sandbox, sys};

/// A start and a length. A mapping that finds no room here is never given back.
#[unsafe(link_section = ".bss.tables")]
static NOTED: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

/// # Safety
/// The mapping may be replaced by zeros at any time, until [`forget`] is called for it.
pub unsafe fn note(start: usize, bytes: usize) {
    let is_taken =
        |[place, _]: &&[AtomicUsize; 2]| place.compare_exchange(0, start, AcqRel, Relaxed).is_ok();
    NOTED.iter().find(is_taken).inspect(|[_, length]| length.store(bytes, Release));
}

pub fn forget(start: usize) {
    for [place, length] in NOTED.iter().filter(|[place, _]| place.load(Relaxed) == start) {
        length.store(0, Relaxed);
        place.store(0, Release);
    }
}

pub fn give_back_all() {
    for [place, length] in &NOTED {
        if let bytes @ 1.. = length.swap(0, AcqRel) {
            let start = place.swap(0, AcqRel);
            // SAFETY: whoever noted it vouched for that.
            unsafe { give_back(start..start + bytes) };
        }
    }
}

/// # Safety
/// The range is ours, and may turn to zeros.
pub unsafe fn give_back(range: Range<usize>) {
    let flags = sys::ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let arguments =
        [range.start, range.len(), sys::READ_WRITE as usize, flags as usize, usize::MAX];
    sandbox::unless_filtered(|| {
        // After `mlockall(MCL_FUTURE)` the kernel fills and locks the new mapping, and refuses it
        // if the old one has used up the limit.
        // SAFETY: the caller vouches for the range.
        unsafe {
            let _ = sys::call(libc::SYS_munlock, [range.start, range.len()]);
            let _ = sys::call(libc::SYS_mmap, arguments);
            let _ = sys::call(libc::SYS_munlock, [range.start, range.len()]);
            let _ = sys::discard(range.start, range.len());
        }
        sys::advise(range, sys::Advice::DontDump)
    });
}
