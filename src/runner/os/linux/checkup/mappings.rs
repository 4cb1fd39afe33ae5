//! What /proc/PID/smaps shows of the shim and the heaps.

use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::protocol::residency::kib_field;
use crate::runner::library;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Memory {
    pub resident_bytes: u64,
    pub huge_bytes: u64,
}

#[derive(Default)]
pub struct Mappings {
    /// The path of the shim, if it is loaded.
    pub library: Option<String>,
    /// None until mimalloc has mapped something.
    pub mimalloc: Option<Memory>,
    /// All other memory that no file backs: glibc's heap, large blocks, stacks, other allocators.
    pub other: Memory,
}

#[derive(Default)]
struct Mapping<'a> {
    addresses: Range<u64>,
    name: &'a str,
    memory: Memory,
}

impl Mappings {
    /// `window` holds the addresses at which the shim places mimalloc's memory.
    pub fn parse(smaps: &str, window: Range<u64>) -> Self {
        let all = split(smaps);
        let names = all.iter().map(|mapping| mapping.name.trim_end_matches(" (deleted)"));
        let library = names.into_iter().find(|name| library::is_shim(Path::new(name)));
        let mut found = Self { library: library.map(Into::into), ..Self::default() };
        for mapping in &all {
            let is_anonymous =
                !mapping.name.starts_with('/') || mapping.name.starts_with("/anon_hugepage");
            let total =
                if library.is_some() && is_anonymous && window.contains(&mapping.addresses.start) {
                    found.mimalloc.get_or_insert_default()
                } else {
                    &mut found.other
                };
            total.resident_bytes += mapping.memory.resident_bytes;
            total.huge_bytes += mapping.memory.huge_bytes;
        }
        found
    }
}

fn split(smaps: &str) -> Vec<Mapping<'_>> {
    let mut mappings = Vec::new();
    for line in smaps.lines() {
        if let Some(mapping) = heading(line) {
            mappings.push(mapping);
        } else if let Some(Mapping { memory, .. }) = mappings.last_mut() {
            let bytes = |label: &str| kib_field(line.as_bytes(), label.as_bytes()).unwrap_or(0);
            // The kernel counts hugetlb pages apart from all other figures.
            let hugetlb = bytes("Private_Hugetlb:");
            memory.resident_bytes += bytes("Anonymous:") + hugetlb;
            memory.huge_bytes += bytes("AnonHugePages:") + hugetlb;
        }
    }
    mappings
}

/// Reads `START-END MODE OFFSET DEVICE INODE NAME`.
fn heading(line: &str) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let addresses = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    Some(Mapping {
        addresses,
        name: fields.nth(4).unwrap_or_default().trim_start(),
        ..Mapping::default()
    })
}
