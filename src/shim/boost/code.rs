//! Changes the code of a loaded object. Its pages are never writable and executable at once, and
//! its file never changes: a page that is written becomes the process's own copy.

use core::ffi::CStr;
use core::ops::Range;

use libc::{Elf64_Phdr, PF_R, PF_X};

use crate::protocol::boost::Outcome;
use crate::protocol::plan::PAGE_BYTES;
use crate::shim::loader::elf::Object;
use crate::shim::os::sys::{self, Advice, File, READ_WRITE};

const READ_EXECUTE: libc::c_int = libc::PROT_READ | libc::PROT_EXEC;

/// An object's largest executable segment, the one that the runner looked at.
pub fn segment<'a>(object: &Object<'a>) -> Option<&'a Elf64_Phdr> {
    let is_code = |it: &&Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & PF_X != 0;
    object.segments.iter().filter(is_code).max_by_key(|segment| segment.p_memsz)
}

/// Exists only if no other thread exists, which could run code as it changes.
#[derive(Clone, Copy)]
pub struct SingleThreaded(());

impl SingleThreaded {
    pub fn check() -> Result<Self, Outcome> {
        let folder = File::open(c"/proc/self/task", libc::O_PATH);
        match folder.and_then(|folder| sys::status(folder.descriptor())) {
            // The folder has two links, and one more for each thread.
            Ok(status) if status.st_nlink == 3 => Ok(Self(())),
            Ok(status) if status.st_nlink > 3 => Err(Outcome::OtherThreads),
            _ if nothing_has_run() => Ok(Self(())),
            _ => Err(Outcome::StartedLate),
        }
    }
}

/// Whether the shim's constructor is the first: libc's, which is otherwise first, sets `environ`.
pub fn nothing_has_run() -> bool {
    unsafe extern "C" {
        static mut environ: *const *const libc::c_char;
    }
    // SAFETY: only the pointer is read.
    unsafe { environ.is_null() }
}

/// A code segment that is writable, and cannot run, until this is dropped.
pub struct Unlocked {
    bias: usize,
    code: Range<usize>,
}

impl Unlocked {
    /// # Safety
    /// Nothing runs or reads the object's code, but through the result, until that is dropped.
    pub unsafe fn new(object: &Object, _: SingleThreaded) -> Result<Self, Outcome> {
        let segment = segment(object).filter(|segment| segment.p_flags == PF_R | PF_X);
        let segment = segment.ok_or(Outcome::Refused)?;
        let file = if object.path.is_empty() { c"/proc/self/exe" } else { object.path };
        probe_protection(file).map_err(|_| Outcome::Refused)?;
        let start = object.bias + segment.p_vaddr as usize;
        let unlocked = Self { bias: object.bias, code: start..start + segment.p_memsz as usize };
        // SAFETY: the caller does without the code meanwhile.
        unsafe { unlocked.protect(READ_WRITE) }.map_err(|_| Outcome::Refused)?;
        Ok(unlocked)
    }

    /// The address of the first byte in the object's file.
    pub fn address(&self) -> usize {
        self.code.start - self.bias
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the segment is mapped and writable, and `new` was promised sole use of it.
        unsafe { core::slice::from_raw_parts_mut(self.code.start as *mut u8, self.code.len()) }
    }

    /// Copies the pages at these addresses in one call, at half the cost of a fault for each.
    pub fn prepare(&self, addresses: Range<usize>) {
        let (start, end) = (self.bias + addresses.start, self.bias + addresses.end);
        if self.pages().start <= start && end <= self.pages().end {
            // Kernels before 5.14 refuse, and the faults then do it.
            let _ = sys::advise(start..end, Advice::Populate);
        }
    }

    fn pages(&self) -> Range<usize> {
        self.code.start & !(PAGE_BYTES - 1)..self.code.end.next_multiple_of(PAGE_BYTES)
    }

    /// The whole segment changes, so that it stays one mapping for whoever reads the memory map.
    unsafe fn protect(&self, protection: libc::c_int) -> sys::Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { sys::protect(self.pages().start, self.pages().len(), protection) }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // SAFETY: this is what the loader had set, and the probe showed that it is allowed.
        let _ = unsafe { self.protect(READ_EXECUTE) };
    }
}

/// Tries on a scratch page whether written code can be made executable again, which
/// `MemoryDenyWriteExecute` forbids. The page maps the same file, since SELinux decides by that.
fn probe_protection(path: &CStr) -> sys::Result<()> {
    let file = File::open(path, libc::O_RDONLY | libc::O_NONBLOCK)?;
    // Populating a writable page copies it, as a write would.
    let page = Mapping::of_file(&file, PAGE_BYTES, READ_WRITE)?;
    // SAFETY: the page is ours alone, and is never run.
    unsafe { sys::protect(page.address, PAGE_BYTES, READ_EXECUTE) }
}

/// Private memory that is faulted in at once, and unmapped when dropped.
pub struct Mapping {
    pub address: usize,
    pub length: usize,
}

impl Mapping {
    pub fn zeroed(length: usize) -> sys::Result<Self> {
        let address = sys::map(0, length, READ_WRITE, sys::ANONYMOUS | libc::MAP_POPULATE)?;
        Ok(Self { address, length })
    }

    pub fn of_file(file: &File, length: usize, protection: libc::c_int) -> sys::Result<Self> {
        let flags = (libc::MAP_PRIVATE | libc::MAP_POPULATE) as usize;
        let arguments = [0, length, protection as usize, flags, file.descriptor() as usize];
        // SAFETY: without MAP_FIXED no existing mapping changes.
        Ok(Self { address: unsafe { sys::call(libc::SYS_mmap, arguments) }?, length })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: we own the mapping.
        let _ = unsafe { sys::unmap(self.address, self.length) };
    }
}
