//! What /proc/PID/smaps shows of the shim and the heaps.

use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::protocol::residency::kib_field;
use crate::protocol::window;
use crate::runner::preload::library;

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
    addresses: Range<usize>,
    name: &'a str,
    memory: Memory,
}

impl Mappings {
    pub fn parse(smaps: &str) -> Self {
        let all = split(smaps);
        let mut names = all.iter().map(|mapping| mapping.name.trim_end_matches(" (deleted)"));
        let library = names.find(|name| library::is_shim(Path::new(name)));
        let stack = all.iter().find(|mapping| mapping.name == "[stack]");
        let window = library.and(stack).map_or(0..0, |stack| window::bounds(stack.addresses.start));
        let mut found = Self { library: library.map(Into::into), ..Self::default() };
        let mut end_of_ours = None;
        for Mapping { addresses, name, memory } in &all {
            // V8 scatters pages over the window too. Ours start on a boundary, or continue one that did.
            let is_ours = window.contains(&addresses.start)
                && (!name.starts_with('/') || name.starts_with("/anon_hugepage"))
                && (addresses.start.is_multiple_of(window::ALIGNMENT)
                    || end_of_ours == Some(addresses.start));
            end_of_ours = is_ours.then_some(addresses.end);
            let total =
                if is_ours { found.mimalloc.get_or_insert_default() } else { &mut found.other };
            total.resident_bytes += memory.resident_bytes;
            total.huge_bytes += memory.huge_bytes;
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
    let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    Some(Mapping {
        addresses,
        name: fields.nth(4).unwrap_or_default().trim_start(),
        ..Mapping::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_aligned_runs_in_the_window_are_mimallocs() {
        let smaps = "\
200010000000-200010200000 rw-p 00000000 00:00 0 \nAnonymous: 100 kB
200010200000-200014000000 rw-p 00000000 00:00 0 \nAnonymous: 4096 kB\nAnonHugePages: 4096 kB
200020000000-200020200000 rw-p 00000000 00:0f 9   /anon_hugepage (deleted)\nPrivate_Hugetlb: 2048 kB
2345678c0000-234567900000 rw-p 00000000 00:00 0 \nAnonymous: 256 kB
7f0000000000-7f0000001000 r-xp 00000000 fe:00 7   /a b/libmishim.so (deleted)\nAnonymous: 4 kB
7ffc00000000-7ffc00021000 rw-p 00000000 00:00 0   [stack]\nAnonymous: 8 kB";
        let found = Mappings::parse(smaps);
        assert_eq!(found.library.as_deref(), Some("/a b/libmishim.so"));
        assert_eq!(
            found.mimalloc,
            Some(Memory { resident_bytes: 6244 << 10, huge_bytes: 6144 << 10 })
        );
        assert_eq!(found.other, Memory { resident_bytes: 268 << 10, huge_bytes: 0 });
        assert_eq!(Mappings::parse(&smaps.replace("libmishim", "libother")).mimalloc, None);
    }
}
