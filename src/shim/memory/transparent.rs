//! Advice about transparent huge pages.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::session::Obstacle;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};
use crate::shim::session::record;

static OFF: AtomicBool = AtomicBool::new(false);
static DISABLED_BY_PROGRAM: AtomicBool = AtomicBool::new(false);
static UNASKED: AtomicBool = AtomicBool::new(false);

/// Reads the kernel's settings. Where they are out of reach, as in a chroot, advice is worth a try.
pub fn probe_kernel() {
    let mut buffer = [0; 64];
    // Since Linux 6.8 each size has a setting, which by default inherits the general one.
    let files = [
        c"/sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled",
        c"/sys/kernel/mm/transparent_hugepage/enabled",
    ];
    let mut choice = |file| {
        let text = sandbox::unless_filtered(|| sys::read_file(file, &mut buffer).ok())??;
        let chosen = text.split(|&byte| byte == b'[').nth(1)?;
        // With larger base pages that size is not the only huge one, and is off by default.
        let decides = file == files[1] || sys::page_size() == 4096 || !chosen.starts_with(b"never");
        (decides && !chosen.starts_with(b"inherit"))
            .then(|| (chosen.starts_with(b"never"), chosen.starts_with(b"always")))
    };
    let (off, unasked) = choice(files[0]).or_else(|| choice(files[1])).unwrap_or_default();
    OFF.store(off, Relaxed);
    UNASKED.store(unasked, Relaxed);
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

/// Whether advice would have any effect. If not, the runner hears why.
pub fn can_advise() -> bool {
    if sandbox::is_filtered() {
        record::obstacle(Obstacle::Sandboxed);
    } else if OFF.load(Relaxed) {
        record::obstacle(Obstacle::TransparentPagesOff);
    }
    are_available() && !sandbox::is_filtered()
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
pub fn collapse(range: Range<usize>) {
    sandbox::unless_filtered(|| sys::advise(range, Advice::Collapse));
}

/// Keeps huge pages of every size from memory, whatever the kernel's default is.
pub fn make_small(range: Range<usize>) {
    sandbox::unless_filtered(|| sys::advise(range, Advice::NotHuge));
}
