//! Advice about transparent huge pages.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};
use crate::shim::session::record;

// The kernel's setting.
const UNREAD: u8 = 0;
const NEVER: u8 = 1;
const ON_ADVICE: u8 = 2;
const ALWAYS: u8 = 3;

struct Settings {
    user: AtomicU8,
    kernel: AtomicU8,
    is_disabled_by_program: AtomicBool,
}

static SETTINGS: Settings = Settings {
    user: AtomicU8::new(HugePages::Auto as u8),
    kernel: AtomicU8::new(UNREAD),
    is_disabled_by_program: AtomicBool::new(false),
};

pub fn choose(mode: HugePages) {
    SETTINGS.user.store(mode as u8, Relaxed);
}

#[inline(always)]
pub fn mode() -> HugePages {
    HugePages::from_code(SETTINGS.user.load(Relaxed)).unwrap_or(HugePages::Auto)
}

fn kernel_setting() -> u8 {
    if SETTINGS.kernel.load(Relaxed) == UNREAD {
        SETTINGS.kernel.store(read_kernel_setting(), Relaxed);
    }
    SETTINGS.kernel.load(Relaxed)
}

/// Where it is out of reach, as in a chroot, advice is worth a try.
#[cold]
fn read_kernel_setting() -> u8 {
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
    match choice(files[0]).or_else(|| choice(files[1])).unwrap_or_default() {
        (true, _) => NEVER,
        (_, true) => ALWAYS,
        _ => ON_ADVICE,
    }
}

/// Whether the kernel gives huge pages to all memory, glibc's heap included.
pub fn come_unasked() -> bool {
    kernel_setting() == ALWAYS
}

/// Follows the program's own `PR_SET_THP_DISABLE`, which the kernel lets overrule any advice.
pub fn note_process_switch(disabled: bool) {
    SETTINGS.is_disabled_by_program.store(disabled, Relaxed);
    if disabled {
        record::obstacle(Obstacle::DisabledByProgram);
    }
}

pub fn are_available() -> bool {
    kernel_setting() != NEVER && !SETTINGS.is_disabled_by_program.load(Relaxed)
}

/// Whether advice would have any effect. If not, the runner hears why.
pub fn can_advise() -> bool {
    let is_allowed = || sys::allows(libc::SYS_madvise, &[0, 0, Advice::Huge as usize]);
    let is_allowed = sandbox::unless_filtered(is_allowed) == Some(true);
    if !is_allowed {
        record::obstacle(Obstacle::Sandboxed);
    } else if kernel_setting() == NEVER {
        record::obstacle(Obstacle::TransparentPagesOff);
    }
    are_available() && is_allowed
}

/// Returns whether the kernel took the advice.
pub fn make_huge(range: Range<usize>) -> bool {
    if range.is_empty() {
        return false;
    }
    let obstacle = match sandbox::unless_filtered(|| sys::advise(range, Advice::Huge)) {
        None => Obstacle::Sandboxed,
        Some(Ok(())) if kernel_setting() != NEVER => return true,
        Some(Ok(()) | Err(libc::EINVAL)) => Obstacle::TransparentPagesOff,
        Some(Err(_)) => return false,
    };
    record::obstacle(obstacle);
    false
}

/// Keeps huge pages of every size from memory, whatever the kernel's default is.
pub fn make_small(range: Range<usize>) -> bool {
    range.is_empty()
        || sandbox::unless_filtered(|| sys::advise(range, Advice::NotHuge)) == Some(Ok(()))
}
