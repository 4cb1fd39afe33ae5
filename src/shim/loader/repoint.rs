//! Redirects some of libc's dynamic symbols, above all those that take a block.
//!
//! A plugin loaded with `RTLD_DEEPBIND`, or `dlsym` on a handle to libc, finds glibc's `free` in
//! spite of the preload, and glibc would abort on one of mimalloc's blocks.

use core::ffi::{CStr, c_int};
use core::ops::Range;

use super::elf::{Object, Symbols};
use super::search_order;
use crate::shim::os::sys;

const DT_STRSZ: usize = 10;

/// Makes later look-ups of each name in libc give the address beside it. Returns false, having
/// changed nothing, if the kernel refuses.
pub fn libc_symbols<const N: usize>(redirections: [(&CStr, usize); N]) -> bool {
    search_order::glibc().and_then(|libc| symbols_of(&libc, redirections)).is_some()
}

/// The same for any object.
pub fn symbols_of<const N: usize>(
    object: &Object,
    redirections: [(&CStr, usize); N],
) -> Option<()> {
    let symbols = object.symbols()?;
    let entries = redirections.map(|(name, target)| Some((symbols.find(name)?, target)));
    let addresses = || entries.iter().flatten().map(|&(entry, _)| entry as usize);
    let end = addresses().max()? + size_of::<libc::Elf64_Sym>();
    let pages =
        addresses().min()? & !(sys::page_size() - 1)..end.next_multiple_of(sys::page_size());
    let protection = needed_protection(&symbols, &pages)?;
    // SAFETY: the pages keep the permissions that they need, and each store is one aligned word.
    // The loader adds the bias back with the same wrapping.
    unsafe {
        sys::protect(pages.start, pages.len(), protection | libc::PROT_WRITE).ok()?;
        for &(entry, target) in entries.iter().flatten() {
            (&raw mut (*entry).st_value).write_volatile(target.wrapping_sub(object.bias) as u64);
        }
        let _ = sys::protect(pages.start, pages.len(), protection);
    }
    Some(())
}

/// Some linkers put the table in the segment with the code. A process may be denied executable
/// memory that is or was writable, so pages that hold no code stop being executable for good.
fn needed_protection(symbols: &Symbols, pages: &Range<usize>) -> Option<c_int> {
    let segment = symbols.object.segment_at(symbols.symbols)?;
    let [_, name_bytes] = symbols.object.dynamic().find(|&[tag, _]| tag == DT_STRSZ)?;
    // In the segment with the file's header, linkers put only tables before the end of the names.
    let holds_only_tables = segment.p_offset == 0
        && symbols.symbols < symbols.names
        && symbols.object.segment_at(symbols.names).is_some_and(|it| it.p_offset == 0)
        && pages.end <= symbols.names + name_bytes;
    let allow = |flag, protection| if segment.p_flags & flag != 0 { protection } else { 0 };
    let execute = if holds_only_tables { 0 } else { allow(libc::PF_X, libc::PROT_EXEC) };
    Some(libc::PROT_READ | allow(libc::PF_W, libc::PROT_WRITE) | execute)
}
