//! A loaded ELF file, as its program headers describe it.

use core::ops::Range;
use core::slice::from_raw_parts;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::shim::loader::elf::Object;
use crate::shim::os::futex;

/// Must be dropped once its module is unloaded.
#[derive(Clone, Copy)]
pub struct Image {
    pub bias: usize,
    headers: &'static [Elf64_Phdr],
}

impl Image {
    /// The executable.
    pub fn of_program() -> Option<Self> {
        // SAFETY: the kernel says where the program headers are, and they stay mapped.
        let headers: &[Elf64_Phdr] = unsafe {
            let start = libc::getauxval(libc::AT_PHDR) as *const Elf64_Phdr;
            from_raw_parts(start.as_ref()?, libc::getauxval(libc::AT_PHNUM) as usize)
        };
        let own = headers.iter().find(|header| header.p_type == libc::PT_PHDR)?;
        Some(Self { bias: (headers.as_ptr() as usize).wrapping_sub(own.p_vaddr as usize), headers })
    }

    /// The library with this load bias and dynamic section. Linkers start a library at address
    /// zero, which puts its ELF header at the bias.
    ///
    /// # Safety
    /// The library stays loaded while the result is in use. The probes here catch an odd layout,
    /// and cannot catch an unloading.
    pub unsafe fn of_library(bias: usize, dynamic: usize) -> Option<Self> {
        if !bias.is_multiple_of(8) || !futex::can_read_all(bias, size_of::<Elf64_Ehdr>()) {
            return None;
        }
        // SAFETY: aligned, readable while the library is loaded, and any bytes are a valid header.
        let file = unsafe { &*(bias as *const Elf64_Ehdr) };
        let (start, count) = (bias.checked_add(file.e_phoff as usize)?, file.e_phnum.into());
        let sound = file.e_ident.starts_with(b"\x7fELF") && start.is_multiple_of(8);
        if !sound || !futex::can_read_all(start, count * size_of::<Elf64_Phdr>()) {
            return None;
        }
        // SAFETY: as above.
        let image = Self { bias, headers: unsafe { from_raw_parts(start as *const _, count) } };
        (image.segments(libc::PT_DYNAMIC).next()?.start == dynamic).then_some(image)
    }

    /// The executable segment that holds `pc`.
    pub fn code_around(&self, pc: usize) -> Option<Range<usize>> {
        self.loaded(libc::PF_X).find(|segment| segment.contains(&pc))
    }

    pub fn rest_of_segment(&self, start: usize) -> Option<&'static [u8]> {
        let segment = self.loaded(libc::PF_R).find(|segment| segment.contains(&start))?;
        // SAFETY: the loader keeps a readable segment mapped for as long as its module is loaded.
        Some(unsafe { from_raw_parts(start as *const u8, segment.end - start) })
    }

    pub fn eh_frame_index(&self) -> Option<&'static [u8]> {
        let index = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        self.rest_of_segment(index.start)?.get(..index.len())
    }

    pub fn object(&self) -> Object<'static> {
        Object { bias: self.bias, path: c"", segments: self.headers }
    }

    pub fn build_id(&self) -> &'static [u8] {
        self.object().build_id().unwrap_or_default()
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|h| self.place(h))
    }

    fn loaded(&self, permission: u32) -> impl Iterator<Item = Range<usize>> {
        let wanted =
            move |h: &&Elf64_Phdr| h.p_type == libc::PT_LOAD && h.p_flags & permission != 0;
        self.headers.iter().filter(wanted).map(|header| self.place(header))
    }

    fn place(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr as usize);
        start..start.saturating_add(header.p_filesz as usize)
    }
}
