//! Redirects some of libc's dynamic symbols, above all those that take a block.
//!
//! A plugin loaded with `RTLD_DEEPBIND`, or `dlsym` on a handle to libc, finds glibc's `free` in
//! spite of the preload, and glibc would abort on one of mimalloc's blocks.

use core::ffi::CStr;

use super::elf::Object;
use super::search_order;
use crate::shim::os::sys;

/// Makes later look-ups of each name in libc give the address beside it.
pub fn libc_symbols<const N: usize>(redirections: [(&CStr, usize); N]) {
    let _ = search_order::glibc().and_then(|libc| rewrite(&libc, redirections));
}

fn rewrite<const N: usize>(libc: &Object, redirections: [(&CStr, usize); N]) -> Option<()> {
    let symbols = libc.symbols()?;
    let entries = redirections.map(|(name, target)| Some((symbols.find(name)?, target)));
    let addresses = || entries.iter().flatten().map(|&(entry, _)| entry as usize);
    let start = addresses().min()? & !(sys::page_size() - 1);
    let length = addresses().max()? + size_of::<libc::Elf64_Sym>() - start;
    // Some linkers put the table in the segment with the code, which must stay executable.
    let flags = libc.segment_at(addresses().min()?)?.p_flags;
    let allow = |flag, protection| if flags & flag != 0 { protection } else { 0 };
    let protection =
        libc::PROT_READ | allow(libc::PF_W, libc::PROT_WRITE) | allow(libc::PF_X, libc::PROT_EXEC);
    // SAFETY: the pages only gain a permission for a moment, and each store is one aligned word.
    // The loader adds the bias back with the same wrapping.
    unsafe {
        sys::protect(start, length, protection | libc::PROT_WRITE).ok()?;
        for &(entry, target) in entries.iter().flatten() {
            (&raw mut (*entry).st_value).write_volatile(target.wrapping_sub(libc.bias) as u64);
        }
        sys::protect(start, length, protection).ok()
    }
}
