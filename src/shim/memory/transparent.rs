//! Advice about transparent huge pages.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::protocol::residency::leading_number;
use crate::protocol::session::Obstacle;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};
use crate::shim::session::record;

static PAGE_BYTES: AtomicUsize = AtomicUsize::new(0);
static OFF: AtomicBool = AtomicBool::new(false);
static DISABLED_BY_PROGRAM: AtomicBool = AtomicBool::new(false);
static UNASKED: AtomicBool = AtomicBool::new(false);

/// Reads the kernel's settings. Where they are out of reach, as in a chroot, advice is worth a try.
pub fn probe_kernel() {
    let mut buffer = [0; 64];
    // One page of page-table entries maps one huge page.
    PAGE_BYTES.store(sys::page_size() / 8 * sys::page_size(), Relaxed);
    sandbox::unless_filtered(|| {
        let size =
            sys::read_file(c"/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", &mut buffer);
        if let Some(size) = size.ok().and_then(leading_number).filter(|size| size.is_power_of_two())
        {
            PAGE_BYTES.store(size as usize, Relaxed);
        }
        let mode = sys::read_file(c"/sys/kernel/mm/transparent_hugepage/enabled", &mut buffer);
        let chosen = mode.ok().and_then(|text| text.split(|&byte| byte == b'[').nth(1));
        OFF.store(chosen.is_some_and(|word| word.starts_with(b"never")), Relaxed);
        UNASKED.store(chosen.is_some_and(|word| word.starts_with(b"always")), Relaxed);
    });
}

/// A power of two.
pub fn page_bytes() -> usize {
    PAGE_BYTES.load(Relaxed).max(4096)
}

/// Whether the kernel gives huge pages to all memory, glibc's heap included.
pub fn come_unasked() -> bool {
    UNASKED.load(Relaxed)
}

/// Follows the program's own `PR_SET_THP_DISABLE`, which the kernel lets overrule any advice.
pub fn note_process_switch(disabled: bool) {
    DISABLED_BY_PROGRAM.store(disabled, Relaxed);
    if disabled {
        record::obstacle(Obstacle::DisabledByProgram);
    }
}

pub fn are_available() -> bool {
    !OFF.load(Relaxed) && !DISABLED_BY_PROGRAM.load(Relaxed)
}

/// Returns whether the kernel took the advice.
pub fn make_huge(range: Range<usize>) -> bool {
    if range.is_empty() {
        return false;
    }
    let obstacle = match sandbox::unless_filtered(|| sys::advise(range, Advice::Huge)) {
        None => Obstacle::Sandboxed,
        Some(Ok(())) if !OFF.load(Relaxed) => return true,
        Some(Ok(()) | Err(libc::EINVAL)) => Obstacle::TransparentPagesOff,
        Some(Err(_)) => return false,
    };
    record::obstacle(obstacle);
    false
}

/// Gives a huge page to advised memory that was touched too early. Needs Linux 6.1.
pub fn collapse(start: usize) {
    sandbox::unless_filtered(|| sys::advise(start..start + page_bytes(), Advice::Collapse));
}

/// Withdraws advice.
pub fn make_small(range: Range<usize>) {
    sandbox::unless_filtered(|| sys::advise(range, Advice::NotHuge));
}

/// Keeps huge pages from new memory.
pub fn keep_small(range: Range<usize>) {
    if come_unasked() {
        make_small(range);
    }
}
