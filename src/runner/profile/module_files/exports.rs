//! A library's exported functions, read from the memory of a process that has it loaded.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::runner::profile::recording::kept::Export;

const MAX_TABLE_BYTES: u64 = 64 << 20;
const SYMBOL_BYTES: usize = 24;
const SEGMENT_BYTES: usize = 56;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_STRSZ: u64 = 10;
/// The tables that linkers put behind the symbols: names, both kinds of hash table, and versions.
const NEIGHBOURS: [u64; 4] = [DT_STRTAB, 4, 0x6fff_fef5, 0x6fff_fff0];
const STT_FUNC: u64 = 2;

/// `bias` is the address of its ELF header.
pub fn read(memory: &File, bias: u64) -> Option<Arc<[Export]>> {
    let bytes = |address: u64, length: u64| {
        let mut bytes = vec![0; Some(length).filter(|&it| it <= MAX_TABLE_BYTES)? as usize];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let header = bytes(bias, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
    let (offset, count) = (number(&header[32..40]), number(&header[56..58]));
    let segments = bytes(bias.wrapping_add(offset), count * SEGMENT_BYTES as u64)?;
    let is_dynamic = |segment: &&[u8]| number(&segment[..4]) == u64::from(libc::PT_DYNAMIC);
    let dynamic = segments.chunks_exact(SEGMENT_BYTES).find(is_dynamic)?;
    let dynamic = bytes(bias.wrapping_add(number(&dynamic[16..24])), number(&dynamic[40..48]))?;
    let value = |tag| {
        let entry = dynamic.chunks_exact(16).find(|entry| number(&entry[..8]) == tag)?;
        Some(number(&entry[8..]))
    };
    // glibc has added the bias, unless the section is read-only.
    let address = |tag| value(tag).map(|it| if it < bias { it.wrapping_add(bias) } else { it });
    let start = address(DT_SYMTAB)?;
    let end = NEIGHBOURS.into_iter().filter_map(address).filter(|&it| it > start).min()?;
    let (symbols, names) =
        (bytes(start, end - start)?, bytes(address(DT_STRTAB)?, value(DT_STRSZ)?)?);
    let export = |symbol: &[u8]| {
        let (start, size) = (number(&symbol[8..16]), number(&symbol[16..]));
        (number(&symbol[4..5]) & 15 == STT_FUNC && size > 0).then_some(())?;
        let name = CStr::from_bytes_until_nul(names.get(number(&symbol[..4]) as usize..)?).ok()?;
        Some(Export { code: start..start.checked_add(size)?, name: name.to_str().ok()?.to_owned() })
    };
    Some(symbols.chunks_exact(SYMBOL_BYTES).filter_map(export).collect())
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
