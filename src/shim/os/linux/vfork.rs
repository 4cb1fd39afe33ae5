//! Telling a vfork child from its parent. The child shares the parent's memory, and so all of the
//! shim's state, but its limits, credentials and filters are its own.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;

use super::{sandbox, sys};

/// The ID of the process whose memory this is, or zero. Its page is zero again in a copy of that
/// memory, so a child of `fork` is not mistaken for one of `vfork`, even if no handler ran.
static OWNER: OnceRef<AtomicU32> = OnceRef::new();
/// The owner, before Linux 4.14.
const UNKNOWN: u32 = u32::MAX;

/// Call this before starting a child that shares the caller's memory.
pub fn prepare() {
    sandbox::unless_filtered(|| {
        if let Ok(owner) = OWNER.get_or_try_init(map_word)
            && owner.load(Relaxed) == 0
        {
            owner.store(sys::process_id(), Relaxed);
        }
    });
}

fn map_word() -> sys::Result<&'static AtomicU32> {
    static NEVER_ZERO: AtomicU32 = AtomicU32::new(UNKNOWN);
    let page = sys::map(0, sys::page_size(), sys::READ_WRITE, sys::ANONYMOUS)?;
    let arguments = [page, sys::page_size(), libc::MADV_WIPEONFORK as usize];
    // SAFETY: the page is ours. It holds zeros, and is never unmapped once it is handed out.
    unsafe {
        if sys::call(libc::SYS_madvise, arguments).is_ok() {
            return Ok(AtomicU32::from_ptr(page as *mut u32));
        }
        sys::unmap(page, sys::page_size()).map(|()| &NEVER_ZERO)
    }
}

/// False if there is no telling. It makes no system call in a process that has never used `vfork`.
#[inline(always)]
pub fn is_child() -> bool {
    OWNER.get().is_some_and(|owner| is_other_than(owner.load(Relaxed)))
}

#[inline(never)]
fn is_other_than(owner: u32) -> bool {
    !matches!(owner, 0 | UNKNOWN)
        && (sandbox::is_filtered_child()
            || sandbox::unless_filtered(sys::process_id).is_some_and(|id| id != owner))
}
