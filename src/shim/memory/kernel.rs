//! Linux, as the ledger of one region sees it.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::ledger::{Extension, Kernel, MIB, Probe, RANGE_WORDS};
use super::{density, discard, hugetlb, transparent, window};
use crate::protocol::session::HeapState;
use crate::protocol::settings::HugePages;
use crate::shim::loader::{glibc, hooks};
use crate::shim::os::sys::{self, Advice};
use crate::shim::os::{populate, sandbox};

const FLAGS: libc::c_int = sys::ANONYMOUS | libc::MAP_NORESERVE;
/// Each gap splits a mapping, and a process may have 65,530.
const MOST_GAPS: usize = 16_384;

static GAPS: AtomicUsize = AtomicUsize::new(0);

pub struct Linux {
    region: usize,
}

impl Linux {
    /// # Safety
    /// The result is given only to that region's ledger, and to its handouts.
    #[inline(always)]
    pub unsafe fn of_region(region: usize) -> Self {
        Self { region }
    }

    fn map(&self, bytes: Range<usize>) -> Option<()> {
        window::refusal().is_none().then_some(())?;
        let error = match sys::map_at(bytes.start, bytes.len(), sys::READ_WRITE, FLAGS) {
            Ok(()) => return Some(()),
            Err(error) => error,
        };
        // If another mapping is in the way of one arena, the next will do.
        if error != libc::EEXIST || self.region == window::SLICES {
            window::refuse(HeapState::MemoryRefused);
        }
        None
    }
}

// SAFETY: a new anonymous mapping is zeros, and no table is ever unmapped.
unsafe impl Kernel for Linux {
    #[inline(always)]
    fn page_bytes(&self) -> usize {
        sys::page_size()
    }

    fn now(&self) -> usize {
        glibc::coarse_milliseconds()
    }

    fn map_table(&mut self, bytes: Range<usize>) -> bool {
        self.map(bytes).is_some()
    }

    fn extend(&mut self, bytes: Range<usize>) -> Option<Extension> {
        if !window::limits_allow(bytes.len()) {
            window::refuse(HeapState::AddressSpaceLimited);
        }
        window::refusal().is_none().then_some(())?;
        let addresses = window::addresses(self.region);
        let pinned_end = hugetlb::map(bytes.clone(), addresses.end - addresses.len() / 16);
        let mut ordinary = pinned_end..bytes.end.max(pinned_end);
        if !ordinary.is_empty() && self.map(ordinary.clone()).is_none() {
            // SAFETY: nobody has seen the first part.
            let _ = unsafe { sys::unmap(bytes.start, pinned_end - bytes.start) };
            return None;
        }
        window::note_extended(self.region, bytes.start..ordinary.end);
        let end = ordinary.end;
        let is_huge = self.wants_only_huge_pages() && transparent::make_huge(ordinary.clone());
        if is_huge {
            ordinary.start = end;
        }
        transparent::make_small(ordinary);
        Some(Extension { end, pinned_end, is_huge })
    }

    fn unmap(&mut self, pages: Range<usize>) -> bool {
        // Long ones are too few to matter.
        let is_affordable = pages.len() >= 4 * MIB || GAPS.fetch_add(1, Relaxed) < MOST_GAPS;
        // SAFETY: the ledger passes only free pages of its own, and never uses them again.
        let is_unmapped = is_affordable
            && unsafe {
                hooks::on_madvise().inspect(|_| discard::announce(pages.clone()));
                sys::unmap(pages.start, pages.len()).is_ok()
            };
        window::note_unmapped(if is_unmapped { pages.len() } else { 0 });
        is_unmapped
    }

    fn has_huge_pages(&mut self) -> bool {
        transparent::mode() != HugePages::Never && transparent::can_advise()
    }

    fn wants_only_huge_pages(&self) -> bool {
        !matches!(transparent::mode(), HugePages::Auto | HugePages::Never)
    }

    fn advise(&mut self, ranges: Range<usize>, is_huge: bool) -> bool {
        if is_huge { transparent::make_huge(ranges) } else { transparent::make_small(ranges) }
    }

    fn split(&mut self, page: usize) {
        sandbox::unless_filtered(|| sys::advise(page..page + sys::page_size(), Advice::Cold));
    }

    fn populate(&mut self, pages: Range<usize>) -> bool {
        // The program's own handler would hear of writes that it never made.
        !density::has_own_paging() && populate::for_writing(pages)
    }

    fn discard(&mut self, pages: Range<usize>) -> bool {
        // SAFETY: the ledger passes only pages whose contents nobody needs.
        unsafe {
            match discard::is_heeded() {
                true => discard::discard(pages),
                // Shorter ones could use up the process's mappings.
                false => pages.len() >= MIB && discard::replace(pages),
            }
        }
    }

    fn discard_all(&mut self, runs: impl Iterator<Item = Range<usize>>) -> bool {
        // SAFETY: the ledger passes only pages whose contents nobody needs.
        unsafe { discard::discard_all(runs) }
    }

    fn restore(&mut self, pages: Range<usize>) -> bool {
        let undo = || {
            let advise = |&advice: &Advice| sys::advise(pages.clone(), advice).is_ok();
            // Old kernels have no guards, and refuse this.
            advise(&Advice::RemoveGuards);
            // SAFETY: the pages are the ledger's again, and only gain permissions.
            [Advice::DoFork, Advice::KeepOnFork, Advice::DoDump].iter().all(advise)
                && unsafe {
                    // A process that has locked all its memory wants it so.
                    (window::refusal().is_some()
                        || sys::call(libc::SYS_munlock, [pages.start, pages.len()]).is_ok())
                        && sys::protect(pages.start, pages.len(), sys::READ_WRITE).is_ok()
                }
        };
        // A hook must hear that pinned pages have lost their fork mark.
        hooks::on_madvise().is_none()
            && !density::has_own_paging()
            && discard::is_heeded()
            && sandbox::unless_filtered(undo) == Some(true)
    }

    fn replace(&mut self, pages: Range<usize>) -> bool {
        // SAFETY: the ledger passes only pages whose contents nobody needs.
        let is_replaced = unsafe { discard::replace(pages.clone()) };
        transparent::make_small(pages);
        is_replaced
    }

    fn resident(&mut self, range: usize) -> Option<[u64; RANGE_WORDS]> {
        density::resident_in_range(range)
    }

    fn is_resident(&mut self, address: usize) -> Option<bool> {
        density::is_resident(address)
    }

    fn is_blank(&mut self, address: usize) -> bool {
        density::is_blank(address)
    }

    fn mark(&mut self, page: usize) {
        // SAFETY: the page lies in a block that the program has not seen yet.
        unsafe { density::mark(page) }
    }

    fn probe(&mut self, probe: Probe) -> bool {
        density::is_written(probe)
    }

    #[inline(always)]
    fn zero(&mut self, bytes: Range<usize>) {
        // SAFETY: they lie in a block that the program has not seen yet.
        unsafe { (bytes.start as *mut u8).write_bytes(0, bytes.len()) }
    }
}
