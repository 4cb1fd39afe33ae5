//! What /proc/PID/smaps shows of the shim and the heaps.

use procfs_core::process::{MMapPath, MemoryMap, MemoryMaps};
use serde::Serialize;

use crate::protocol::window;
use crate::runner::os::proc;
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

impl Mappings {
    pub fn parse(smaps: &[u8]) -> Option<Self> {
        let MemoryMaps { 0: all, .. } = proc::parse(smaps)?;
        let mut files = all.iter().filter_map(file_name);
        let library = files.find(|name| library::is_shim(name.as_ref()));
        let stack = all.iter().find(|map| map.pathname == MMapPath::Stack);
        let window =
            library.and(stack).map_or(0..0, |stack| window::bounds(stack.address.0 as usize));
        let mut found = Self { library: library.map(Into::into), ..Self::default() };
        let mut end_of_ours = None;
        for map in &all {
            let (start, end) = (map.address.0 as usize, map.address.1 as usize);
            // V8 scatters pages over the window too. Ours start on a boundary, or continue one that did.
            let is_ours = window.contains(&start)
                && file_name(map).is_none_or(|name| name == "/anon_hugepage")
                && (start.is_multiple_of(window::ALIGNMENT) || end_of_ours == Some(start));
            end_of_ours = is_ours.then_some(end);
            let total =
                if is_ours { found.mimalloc.get_or_insert_default() } else { &mut found.other };
            let bytes = |label: &str| map.extension.map.get(label).copied().unwrap_or(0);
            // The kernel counts hugetlb pages apart from all other figures.
            total.resident_bytes += bytes("Anonymous") + bytes("Private_Hugetlb");
            total.huge_bytes += bytes("AnonHugePages") + bytes("Private_Hugetlb");
        }
        Some(found)
    }
}

fn file_name(map: &MemoryMap) -> Option<&str> {
    let MMapPath::Path(path) = &map.pathname else { return None };
    Some(path.to_str()?.trim_end_matches(" (deleted)"))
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
        let found = Mappings::parse(smaps.as_bytes()).unwrap();
        assert_eq!(found.library.as_deref(), Some("/a b/libmishim.so"));
        assert_eq!(
            found.mimalloc,
            Some(Memory { resident_bytes: 6244 << 10, huge_bytes: 6144 << 10 })
        );
        assert_eq!(found.other, Memory { resident_bytes: 268 << 10, huge_bytes: 0 });
        assert_eq!(
            Mappings::parse(smaps.replace("libmishim", "libother").as_bytes()).unwrap().mimalloc,
            None
        );
    }
}
