//! A model of Linux's pages. It panics if the ledger breaks the rules of [`Kernel`].

use std::collections::BTreeMap;
use std::ops::Range;

use super::super::{Extension, Kernel, PAGE_BYTES, Probe, RANGE_BYTES, RANGE_WORDS};

const ADDRESS_BYTES: usize = 8 << 30;
const RANGE_PAGES: usize = RANGE_BYTES / PAGE_BYTES;

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub page_bytes: usize,
    pub has_huge_pages: bool,
    /// No filter forbids asking what is resident.
    pub can_see: bool,
}

#[derive(Clone, Copy, Default)]
struct Page {
    is_resident: bool,
    /// The program has written there since it became resident, so glibc would hold it too.
    is_needed: bool,
    is_marked: bool,
    /// A bit for each 64 bytes that are not zero.
    written: u64,
}

pub struct FakeKernel {
    machine: Machine,
    /// Only the ledger's tables are ever touched.
    reservation: *mut libc::c_void,
    pub addresses: Range<usize>,
    pages: Vec<Page>,
    is_advised: Vec<bool>,
    /// The end of each block that the program has, by its start.
    pub live: BTreeMap<usize, usize>,
    /// It clears all that `calloc` reuses, unless the block gets a mapping of its own.
    pub would_glibc_clear: bool,
    pub resident_bytes: usize,
    pub needed_bytes: usize,
    pub faults: usize,
    pub calls: usize,
}

impl FakeKernel {
    pub fn new(machine: Machine) -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it asks for no particular address.
        let reservation = unsafe {
            libc::mmap(std::ptr::null_mut(), 2 * ADDRESS_BYTES, libc::PROT_NONE, flags, -1, 0)
        };
        assert_ne!(reservation, libc::MAP_FAILED);
        let start = reservation.expose_provenance().next_multiple_of(ADDRESS_BYTES);
        Self {
            machine,
            reservation,
            addresses: start..start + ADDRESS_BYTES,
            pages: Vec::new(),
            is_advised: Vec::new(),
            live: BTreeMap::new(),
            would_glibc_clear: false,
            resident_bytes: 0,
            needed_bytes: 0,
            faults: 0,
            calls: 0,
        }
    }

    fn number_of(&self, address: usize) -> usize {
        (address - self.addresses.start) / PAGE_BYTES
    }

    /// The number of each page that `bytes` touches, and its part as in [`Page::written`].
    fn parts(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, u64)> + use<> {
        let base = self.addresses.start;
        let units = (bytes.start - base) / 64..(bytes.end - base).div_ceil(64);
        let numbers =
            if bytes.is_empty() { 0..0 } else { units.start / 64..units.end.div_ceil(64) };
        numbers.map(move |number| {
            let below =
                |unit: usize| !u64::MAX.unbounded_shl(unit.saturating_sub(64 * number) as u32);
            (number, below(units.end) & !below(units.start))
        })
    }

    fn fault(&mut self, number: usize) {
        if self.pages[number].is_resident {
            return;
        }
        let around = |count: usize| number / count * count..(number / count + 1) * count;
        let is_huge = self.is_advised[number / RANGE_PAGES]
            && !self.pages[around(RANGE_PAGES)].iter().any(|page| page.is_resident);
        let count = if is_huge { RANGE_PAGES } else { self.machine.page_bytes / PAGE_BYTES };
        self.faults += 1;
        self.make_resident(around(count));
    }

    fn make_resident(&mut self, numbers: Range<usize>) {
        for page in &mut self.pages[numbers] {
            self.resident_bytes += usize::from(!page.is_resident) * PAGE_BYTES;
            page.is_resident = true;
        }
    }

    pub fn write(&mut self, bytes: Range<usize>) {
        for (number, part) in self.parts(bytes) {
            self.fault(number);
            let page = &mut self.pages[number];
            self.needed_bytes += usize::from(!page.is_needed) * PAGE_BYTES;
            (page.is_needed, page.is_marked, page.written) = (true, false, page.written | part);
        }
    }

    pub fn is_zero(&self, bytes: Range<usize>) -> bool {
        self.parts(bytes).all(|(number, part)| self.pages[number].written & part == 0)
    }

    pub fn is_free(&self, bytes: &Range<usize>) -> bool {
        self.live.range(..bytes.end).next_back().is_none_or(|(_, &end)| end <= bytes.start)
    }

    /// What khugepaged does in the end.
    pub fn collapse(&mut self) {
        for range in 0..self.is_advised.len() {
            let numbers = range * RANGE_PAGES..(range + 1) * RANGE_PAGES;
            if self.is_advised[range] && self.pages[numbers.clone()].iter().any(|it| it.is_resident)
            {
                self.make_resident(numbers);
            }
        }
    }
}

impl Drop for FakeKernel {
    fn drop(&mut self) {
        // SAFETY: no test uses a ledger after its kernel.
        unsafe { libc::munmap(self.reservation, 2 * ADDRESS_BYTES) };
    }
}

// SAFETY: tables lie in the reservation, which nothing else uses.
unsafe impl Kernel for FakeKernel {
    fn page_bytes(&self) -> usize {
        self.machine.page_bytes
    }

    /// Only faults take time: 2 µs each, with a tick every 4 ms.
    fn now(&self) -> usize {
        self.faults / 2000
    }

    fn map_table(&mut self, bytes: Range<usize>) -> bool {
        assert!(self.addresses.start <= bytes.start && bytes.end <= self.addresses.end);
        // SAFETY: they lie in the reservation.
        unsafe {
            libc::mprotect(bytes.start as _, bytes.len(), libc::PROT_READ | libc::PROT_WRITE) == 0
        }
    }

    fn extend(&mut self, bytes: Range<usize>) -> Option<Extension> {
        self.calls += 1;
        assert_eq!(self.number_of(bytes.start), self.pages.len());
        self.pages.resize(self.number_of(bytes.end), Page::default());
        self.is_advised.resize(self.pages.len() / RANGE_PAGES, false);
        Some(Extension { end: bytes.end, pinned_end: bytes.start, is_huge: false })
    }

    fn unmap(&mut self, pages: Range<usize>) -> bool {
        self.discard(pages.clone());
        // Whatever is mapped there next is as sacred as a block.
        self.live.insert(pages.start, pages.end);
        true
    }

    fn has_huge_pages(&mut self) -> bool {
        self.machine.has_huge_pages
    }

    fn wants_only_huge_pages(&self) -> bool {
        false
    }

    fn advise(&mut self, ranges: Range<usize>, is_huge: bool) -> bool {
        self.calls += 1;
        let numbers = self.number_of(ranges.start)..self.number_of(ranges.end);
        self.is_advised[numbers.start / RANGE_PAGES..numbers.end / RANGE_PAGES].fill(is_huge);
        true
    }

    fn split(&mut self, _: usize) {
        self.calls += 1;
    }

    fn populate(&mut self, pages: Range<usize>) -> bool {
        self.calls += 1;
        assert!((pages.start | pages.end).is_multiple_of(self.machine.page_bytes));
        self.parts(pages).for_each(|(number, _)| self.fault(number));
        true
    }

    fn discard(&mut self, pages: Range<usize>) -> bool {
        self.calls += 1;
        assert!(self.is_free(&pages), "{pages:x?} holds a live block");
        assert!((pages.start | pages.end).is_multiple_of(self.machine.page_bytes));
        for (number, _) in self.parts(pages) {
            let page = std::mem::take(&mut self.pages[number]);
            self.resident_bytes -= usize::from(page.is_resident) * PAGE_BYTES;
            self.needed_bytes -= usize::from(page.is_needed) * PAGE_BYTES;
        }
        true
    }

    fn restore(&mut self, pages: Range<usize>) -> bool {
        assert!(self.is_free(&pages), "{pages:x?} holds a live block");
        self.machine.can_see
    }

    fn replace(&mut self, pages: Range<usize>) -> bool {
        self.discard(pages)
    }

    fn resident(&mut self, range: usize) -> Option<[u64; RANGE_WORDS]> {
        self.machine.can_see.then_some(())?;
        self.calls += 1;
        let mut words = self.pages[self.number_of(range)..].chunks(64);
        let bits =
            |word: &[Page]| word.iter().rfold(0, |bits, it| bits << 1 | u64::from(it.is_resident));
        Some(std::array::from_fn(|_| bits(words.next().unwrap())))
    }

    fn is_resident(&mut self, address: usize) -> Option<bool> {
        self.machine.can_see.then_some(())?;
        self.calls += 1;
        Some(self.pages[self.number_of(address)].is_resident)
    }

    fn is_blank(&mut self, address: usize) -> bool {
        self.is_resident(address).is_some() && self.is_zero(address..address + 64)
    }

    fn mark(&mut self, page: usize) {
        assert!(self.is_free(&(page..page + PAGE_BYTES)), "{page:x} is the program's");
        let number = self.number_of(page);
        self.fault(number);
        (self.pages[number].is_marked, self.pages[number].written) = (true, u64::MAX);
    }

    fn probe(&mut self, probe: Probe) -> bool {
        let page = self.pages[self.number_of(probe.page)];
        assert!(page.is_resident || !self.machine.can_see, "an absent page was read");
        if probe.is_marked { !page.is_marked } else { page.written != 0 }
    }

    fn zero(&mut self, bytes: Range<usize>) {
        assert!(self.is_free(&bytes), "{bytes:x?} is the program's");
        for (number, part) in self.parts(bytes) {
            self.fault(number);
            let page = &mut self.pages[number];
            self.needed_bytes +=
                usize::from(self.would_glibc_clear && !page.is_needed) * PAGE_BYTES;
            page.is_needed |= self.would_glibc_clear;
            (page.is_marked, page.written) = (false, page.written & !part);
        }
    }
}
