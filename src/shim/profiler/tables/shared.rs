//! The shim's mappings of the shared tables.
//!
//! A program may limit its address space or lock all of it, so each table is mapped only as far as
//! it has filled. That needs no descriptor: `mremap` of zero bytes makes a second mapping of a shared
//! file, of any length. The shorter one stays, and so do the references into it.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::footprint;
use crate::protocol::profile::{Bin, Header, Layout, MAGIC, Module, Process};
use crate::shim::os::{sandbox, sys};
use crate::shim::session::Extension;

const FIRST_BYTES: usize = 64 << 10;
/// How much of each table's free part is mapped before a seccomp filter ends all growth.
const SPARE_BYTES: u64 = 16 << 20;

pub struct Shared {
    pub header: &'static Header,
    pub processes: Growing<Process>,
    pub modules: Growing<Module>,
    pub bins: Growing<Bin>,
    pub frames: Growing<AtomicU64>,
}

impl Shared {
    pub fn map(extension: &Extension) -> Option<Self> {
        let layout = Layout::of(extension.length)?;
        let start = map_part(extension, 0, size_of::<Header>())?;
        // SAFETY: that is what was just mapped, and any bytes are valid atomics.
        let header = unsafe { &*(start as *const Header) };
        (header.magic.load(Acquire) == MAGIC).then_some(())?;
        // Some emulators refuse a second mapping. There, each table is mapped whole.
        // SAFETY: nothing refers to the copy.
        let can_grow = map_again(start, 1).is_ok_and(|copy| unsafe { sys::unmap(copy, 1) }.is_ok());
        let bytes = if can_grow { FIRST_BYTES } else { usize::MAX };
        Some(Self {
            header,
            processes: Growing::map(extension, layout.processes, bytes)?,
            modules: Growing::map(extension, layout.modules, bytes)?,
            bins: Growing::map(extension, layout.bins, bytes)?,
            frames: Growing::map(extension, layout.frames, bytes)?,
        })
    }

    /// Only the holder of the sampler's lock may call this.
    pub fn map_ahead(&self, process_index: usize) {
        // Under a limit on address space, the program's own needs come first.
        let Some(limit) = sandbox::unless_filtered(|| sys::limit(libc::RLIMIT_AS)) else { return };
        let (bytes, header) = (SPARE_BYTES.min(limit >> 8) as usize, self.header);
        self.processes.map_ahead(process_index, bytes / 4);
        self.modules.map_ahead(header.modules_claimed.load(Relaxed) as usize, bytes / 4);
        self.bins.map_ahead(header.bins_claimed.load(Relaxed) as usize, bytes);
        self.frames.map_ahead(header.frames_claimed.load(Relaxed) as usize, bytes);
    }
}

/// A table of atomic integers. Only the holder of the sampler's lock may make it grow.
pub struct Growing<T> {
    start: AtomicPtr<T>,
    mapped: AtomicUsize,
    capacity: usize,
}

impl<T: 'static> Growing<T> {
    fn map(extension: &Extension, part: Range<usize>, at_most: usize) -> Option<Self> {
        let bytes = part.len().min(at_most);
        let start = map_part(extension, part.start, bytes)?;
        let (start, mapped) = ((start as *mut T).into(), (bytes / size_of::<T>()).into());
        Some(Self { start, mapped, capacity: part.len() / size_of::<T>() })
    }

    #[inline(always)]
    pub fn mapped(&self) -> &'static [T] {
        let count = self.mapped.load(Acquire);
        // SAFETY: a mapping is stored before its length, each is longer than the last, and all
        // stay for ever. They lie within the sealed file, and any bytes are valid entries.
        unsafe { core::slice::from_raw_parts(self.start.load(Acquire), count) }
    }

    /// None if the table is shorter, or if that much cannot be mapped.
    pub fn first(&self, count: usize) -> Option<&'static [T]> {
        if count > self.mapped().len() && count <= self.capacity {
            self.grow(2 * count)?;
        }
        self.mapped().get(..count)
    }

    fn map_ahead(&self, used: usize, bytes: usize) {
        let ahead = |bytes| used.saturating_add(bytes / size_of::<T>());
        // Programs probe for seccomp several times, and each mapping stays.
        if self.mapped().len() < self.capacity.min(ahead(bytes / 2)) {
            self.grow(ahead(bytes));
        }
    }

    /// `count` is more than is mapped.
    fn grow(&self, count: usize) -> Option<()> {
        let (start, count) = (self.start.load(Relaxed).addr(), self.capacity.min(count));
        let start = sandbox::unless_filtered(|| map_again(start, count * size_of::<T>()))?.ok()?;
        // SAFETY: any bytes are valid entries, and the mapping stays for ever.
        unsafe { footprint::note(start, count * size_of::<T>()) };
        self.start.store(start as *mut T, Release);
        self.mapped.store(count, Release);
        Some(())
    }

    /// Takes new entries, and returns the index of the first as well.
    pub fn claim(&self, claimed: &AtomicU64, count: u32) -> Option<(u32, &'static [T])> {
        let end = (claimed.load(Relaxed) as usize).saturating_add(count as usize);
        // What this process cannot map is left for the others.
        if end <= self.capacity {
            self.first(end)?;
        }
        let first = u32::try_from(claimed.fetch_add(count.into(), Relaxed)).ok()?;
        Some((first, self.first(first as usize + count as usize)?.get(first as usize..)?))
    }
}

fn map_part(extension: &Extension, offset: usize, bytes: usize) -> Option<usize> {
    let start = extension.file.map_shared(extension.offset + offset, bytes).ok()?;
    // SAFETY: any bytes are valid entries, and the mapping stays for ever.
    unsafe { footprint::note(start, bytes) };
    Some(start)
}

fn map_again(start: usize, bytes: usize) -> sys::Result<usize> {
    // SAFETY: with an old length of zero, no existing mapping changes.
    unsafe { sys::call(libc::SYS_mremap, [start, 0, bytes, libc::MREMAP_MAYMOVE as usize]) }
}
