//! What the Linux library may take from glibc, and the version that this makes it need.
//!
//! Compiler flags and headers can change the name under which mimalloc calls libc, so that the call
//! misses its hook. Such a library links, and then corrupts programs.

use object::Endianness;
use object::read::elf::{ElfFile64, Sym};

/// glibc 2.17 has each in libc.so.6 or the loader.
const ALLOWED: &str = "
    _IO_list_lock _IO_list_resetlock _IO_list_unlock __errno_location abort clock clone
    dl_iterate_phdr environ fputc fputs fwrite getauxval getrusage madvise msync stderr stdout sysconf
    bcmp memchr memcmp memcpy memmove memset strlen
    __stack_chk_fail __stack_chk_guard __getauxval";

/// Returns the minor number of the oldest glibc that can load the library.
pub fn check(library: &[u8]) -> object::Result<u32> {
    let file = ElfFile64::<Endianness>::parse(library)?;
    let (endian, symbols) = (file.endian(), file.elf_dynamic_symbol_table());
    let mut strangers = Vec::new();
    for symbol in symbols.iter().skip(1).filter(|symbol| symbol.is_undefined(endian)) {
        let name = String::from_utf8_lossy(symbols.symbol_name(endian, symbol)?);
        if !ALLOWED.split_whitespace().any(|allowed| allowed == name) {
            strangers.push(name);
        }
    }
    if !strangers.is_empty() {
        println!(
            "cargo::error=the library would import {}, which src/build/imports.rs does not allow; \
             if CC or CFLAGS is set, build without it",
            strangers.join(", ")
        );
    }

    let mut oldest = 17;
    if let Some((mut needs, link)) = file.elf_section_table().gnu_verneed(endian, library)? {
        let names = file.elf_section_table().strings(endian, library, link)?;
        while let Some((_, mut versions)) = needs.next()? {
            while let Some(version) = versions.next()? {
                let name = String::from_utf8_lossy(version.name(endian, names)?);
                oldest = oldest.max(minor_number(&name).unwrap_or(0));
            }
        }
    }
    Ok(oldest)
}

fn minor_number(version: &str) -> Option<u32> {
    match version {
        // Some linkers pack relocations by default.
        "GLIBC_ABI_DT_RELR" => Some(36),
        _ => version.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok(),
    }
}
