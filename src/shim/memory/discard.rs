//! Giving pages back to the kernel, so that they read as zeros and whoever has pinned them hears of it.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::shim::loader::hooks;
use crate::shim::os::sys::{self, Advice};
use crate::shim::os::{sandbox, thread};

/// Under how many of the program's filters `madvise` was last tried, plus one, and then a bit for
/// whether it was ignored. Old versions of qemu-user report success and do nothing, and so can a filter.
static TRIAL: AtomicU32 = AtomicU32::new(0);

/// Returns whether the pages are now zeros.
///
/// # Safety
/// They are whole, and nothing needs their contents.
pub unsafe fn discard(pages: Range<usize>) -> bool {
    // SAFETY: passed on to the caller.
    pages.is_empty() || is_heeded() && unsafe { advise(pages) }
}

/// The same for many runs. Each system call interrupts every thread that is running, which costs ten
/// times what a short run does, so they share one. After a failure, some may have gone.
///
/// # Safety
/// As for [`discard`].
pub unsafe fn discard_all(mut runs: impl Iterator<Item = Range<usize>>) -> bool {
    let mut list = [libc::iovec { iov_base: core::ptr::null_mut(), iov_len: 0 }; 32];
    let mut batches = core::iter::from_fn(|| {
        let note = |(slot, run): (&mut libc::iovec, Range<usize>)| {
            (slot.iov_base, slot.iov_len) = (run.start as _, run.len());
        };
        let count = list.iter_mut().zip(&mut runs).map(note).count();
        let batch = list.get(..count).filter(|it| !it.is_empty())?;
        // SAFETY: passed on to the caller.
        let result = sandbox::without_any_filter(|| unsafe { sys::discard_ranges(batch) });
        Some(result == Some(Ok(batch.iter().map(|run| run.iov_len).sum())))
    });
    is_heeded() && hooks::on_madvise().is_none() && batches.all(|are_gone| are_gone)
}

unsafe fn advise(pages: Range<usize>) -> bool {
    // SAFETY: as for `discard`.
    unsafe {
        match hooks::on_madvise() {
            None => sys::discard(pages.start, pages.len()).is_ok(),
            // A hook needs a thread that glibc has set up.
            Some(_) if thread::state().memory.is_bare.get() || !is_allowed() => false,
            Some(madvise) => {
                let errno = sys::errno().get();
                let result = madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED);
                sys::errno().set(errno);
                result == 0
            }
        }
    }
}

/// Whether `madvise(MADV_DONTNEED)` may be called, and does what it says.
pub fn is_heeded() -> bool {
    let filters = sandbox::own_filters() + 1;
    if TRIAL.load(Relaxed) >> 1 != filters {
        let Some(is_heeded) = try_on_own_page() else { return false };
        TRIAL.store(filters << 1 | u32::from(!is_heeded), Relaxed);
    }
    TRIAL.load(Relaxed) & 1 == 0 && is_allowed()
}

fn is_allowed() -> bool {
    sys::allows(libc::SYS_madvise, &[0, 0, libc::MADV_DONTNEED as usize])
}

#[cold]
fn try_on_own_page() -> Option<bool> {
    #[repr(C, align(4096))]
    struct Room([AtomicU32; if cfg!(target_arch = "x86_64") { 1 << 10 } else { 1 << 15 }]);
    #[unsafe(link_section = ".bss.tables")]
    static ROOM: Room = Room([const { AtomicU32::new(0) }; _]);
    let start = ROOM.0.as_ptr().addr();
    let page = start.next_multiple_of(sys::page_size());
    let word = ROOM.0.get((page - start) / 4)?;
    // Once the page is discarded, another thread may begin its own trial.
    let tag = sandbox::thread_tag();
    word.compare_exchange(0, tag, Relaxed, Relaxed).ok()?;
    // SAFETY: the page holds only that word.
    let result = unsafe { sys::discard(page, sys::page_size()) };
    let is_gone = word.compare_exchange(tag, 0, Relaxed, Relaxed).is_err();
    // A call that is refused, as it is for a locked page, tells no lie.
    Some(is_gone || result.is_err())
}

/// Maps fresh pages in their place, which needs no `madvise` and ends whatever the program had
/// asked for there. Each call may split a mapping.
///
/// # Safety
/// As for [`discard`], and they lie in the window.
pub unsafe fn replace(pages: Range<usize>) -> bool {
    // From Linux 6.7 this asks for small pages, so that the mapping joins its neighbours at once.
    let are_advised = !sandbox::is_filtered()
        && sys::allows(libc::SYS_madvise, &[0, 0, Advice::NotHuge as usize]);
    let small = if are_advised { libc::MAP_STACK } else { 0 };
    let flags = sys::ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED | small;
    let arguments =
        [pages.start, pages.len(), sys::READ_WRITE as usize, flags as usize, usize::MAX];
    // SAFETY: passed on to the caller.
    unsafe {
        if hooks::on_madvise().is_some() && !advise(pages) && thread::state().memory.is_bare.get() {
            return false;
        }
        !sandbox::is_strict() && sys::call(libc::SYS_mmap, arguments).is_ok()
    }
}

/// Call this before glibc gets a block back. It may unmap the pages without a hook hearing of it.
///
/// # Safety
/// Nothing needs the bytes.
#[cold]
pub unsafe fn announce(bytes: Range<usize>) {
    let pages = bytes.start.next_multiple_of(sys::page_size())..bytes.end & !(sys::page_size() - 1);
    // SAFETY: passed on to the caller.
    unsafe { discard(pages) };
}
