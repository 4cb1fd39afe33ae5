//! The table of functions that a Go program keeps for its own stack traces, even when stripped.
//! This is the layout since Go 1.18, on a 64-bit little-endian machine.

use std::ffi::CStr;

use object::{Object, ObjectSection};

use super::binary::Parsed;

const MAGICS: [[u8; 4]; 2] = [[0xf0, 0xff, 0xff, 0xff], [0xf1, 0xff, 0xff, 0xff]];

pub struct GoTable<'a> {
    text_start: u64,
    names: &'a [u8],
    /// Begins with the index: for each function and then for the end, the offsets of its code
    /// and of its record.
    functions: &'a [u8],
    index: &'a [[u8; 8]],
}

impl<'a> GoTable<'a> {
    pub fn of(file: &Parsed<'a>) -> Option<Self> {
        let names = [".gopclntab", ".data.rel.ro.gopclntab"];
        let table = names.iter().find_map(|name| file.section_by_name(name))?.data().ok()?;
        MAGICS.contains(table.first_chunk()?).then_some(())?;
        let header = |word: usize| Some(u64::from_le_bytes(*table.as_chunks().0.get(word)?));
        let part = |word| table.get(header(word)? as usize..);
        let functions = part(8)?;
        Some(Self {
            // Zero if it is left to a relocation.
            text_start: header(3).filter(|&start| start != 0)?,
            names: part(4)?,
            functions,
            index: functions.as_chunks().0.get(..=header(1)? as usize)?,
        })
    }

    pub fn function_at(&self, address: u64) -> Option<&'a str> {
        let offset = address.checked_sub(self.text_start)?;
        let word = |bytes: &[u8], at: usize| {
            Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
        };
        let next = self.index.partition_point(|entry| word(entry, 0) <= Some(offset as usize));
        self.index.get(next)?;
        let record = word(&self.index[next.checked_sub(1)?], 4)?;
        let name = self.names.get(word(self.functions, record + 4)?..)?;
        CStr::from_bytes_until_nul(name).ok()?.to_str().ok()
    }
}
