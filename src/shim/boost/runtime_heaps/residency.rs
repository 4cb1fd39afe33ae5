//! Asking the kernel which pages are resident, without touching them.

use core::mem::ManuallyDrop;
use core::ops::Range;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::KERNEL_PAGE;
use crate::shim::loader::function::Function;
use crate::shim::memory::ledger::RANGE_BYTES;
use crate::shim::os::{sandbox, sys};

pub const RANGE_PAGES: usize = RANGE_BYTES / KERNEL_PAGE;
const CLOSE_RANGE_UNSHARE: usize = 2;

/// One more than the helper's descriptor for the page map, if it has one.
static PAGE_MAP: AtomicI32 = AtomicI32::new(0);

pub enum Probe {
    Mincore,
    /// The helper ends before a filter is installed, and a forked child must not wait for its calls.
    HelpersMincore,
    /// For an inherited filter, which may kill for `mincore`, as systemd's do.
    PageMap(ManuallyDrop<sys::File>),
    /// Takes every page to be resident.
    Blind,
}

/// Whether the helper thread can have a probe that sees. Call this before it starts.
pub fn is_known_to_helper() -> bool {
    // SAFETY: it is never called.
    static CLOSE_RANGE: Function<extern "C" fn()> = unsafe { Function::new(c"close_range") };
    // Filters as new as a libc that makes this call know of it.
    has_mincore() || CLOSE_RANGE.glibc().is_some() && sys::allows(libc::SYS_close_range, &[])
}

fn has_mincore() -> bool {
    sandbox::allows(libc::SYS_mincore)
}

/// Opens what the helper needs, while it still may. That is closed when the helper ends.
///
/// # Safety
/// This is the helper thread, which loses all its descriptors.
pub unsafe fn prepare_helper() {
    let open = || {
        (!has_mincore() && is_known_to_helper()).then_some(())?;
        // With an empty table of its own, it neither takes a number from the program nor keeps a pipe open.
        // SAFETY: only that new table is affected.
        unsafe { sys::call(libc::SYS_close_range, [0, u32::MAX as usize, CLOSE_RANGE_UNSHARE]) }
            .ok()?;
        sys::File::open(c"/proc/self/pagemap", libc::O_RDONLY).ok().map(ManuallyDrop::new)
    };
    PAGE_MAP.store(open().map_or(0, |file| file.descriptor() + 1), Relaxed);
}

impl Probe {
    /// For one of the program's threads, which is given no descriptor.
    pub fn for_caller() -> Self {
        if has_mincore() { Self::Mincore } else { Self::Blind }
    }

    /// For the helper thread alone.
    pub fn for_helper() -> Option<Self> {
        match PAGE_MAP.load(Relaxed) {
            0 => has_mincore().then_some(Self::HelpersMincore),
            number => {
                // SAFETY: the descriptor stays open, and this never closes it.
                Some(Self::PageMap(ManuallyDrop::new(unsafe { sys::File::adopt(number - 1) })))
            }
        }
    }

    /// Sets the lowest bit of a byte for each resident page from `start`. May fail if one is not mapped.
    fn read(&self, start: usize, pages: &mut [u8]) -> Option<()> {
        match self {
            Self::Mincore => sandbox::unless_filtered(|| sys::resident_pages(start, pages).ok())?,
            Self::HelpersMincore => sys::resident_pages(start, pages).ok(),
            Self::PageMap(file) => read_page_map(file, start, pages),
            Self::Blind => {
                pages.fill(1);
                Some(())
            }
        }
    }

    pub fn is_resident(&self, page: usize) -> bool {
        let mut state = [0];
        self.read(page, &mut state).is_some() && state[0] & 1 != 0
    }

    /// What is resident in one range.
    pub fn count(&self, range: &Range<usize>) -> Option<Resident> {
        let mut pages = [0; RANGE_PAGES];
        self.read(range.start, &mut pages)?;
        let in_each = pages.chunks_exact(RANGE_PAGES / 8);
        let counts = in_each.map(|pages| pages.iter().map(|&page| usize::from(page & 1)).sum());
        Some(counts.fold(Resident::default(), |total, count: usize| Resident {
            pages: total.pages + count,
            full_eighths: total.full_eighths + u8::from(count >= RANGE_PAGES / 8 * 15 / 16),
        }))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub pages: usize,
    pub full_eighths: u8,
}

/// Apart, so that its buffer is on no stack but the helper's.
#[inline(never)]
fn read_page_map(file: &sys::File, start: usize, pages: &mut [u8]) -> Option<()> {
    let mut buffer = [0; 8 * RANGE_PAGES];
    let words = file.read_at(start / KERNEL_PAGE * 8, buffer.get_mut(..8 * pages.len())?).ok()?;
    for (page, word) in pages.iter_mut().zip(words.as_chunks::<8>().0) {
        *page = (u64::from_ne_bytes(*word) >> 63) as u8;
    }
    Some(())
}
