//! The areas of a process's address space, from `/proc/PID/smaps`.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Area<'a> {
    pub range: Range<u64>,
    /// As in `rw-p`.
    pub permissions: &'a str,
    pub inode: u64,
    pub name: &'a str,
    pub resident: u64,
    /// With each page divided among the processes that share it.
    pub proportional: u64,
    /// Left out of core files and not reserved, as the sampler's tables are.
    pub is_like_tables: bool,
}

impl Area<'_> {
    pub fn length(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    /// Shared and hugetlb memory have made-up file names.
    pub fn is_anonymous(&self) -> bool {
        let names = ["[anon", "/dev/zero", "/anon_hugepage", "/SYSV"];
        self.name.is_empty() || names.iter().any(|name| self.name.starts_with(name))
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_libc(&self) -> bool {
        ["libc.so", "libc-2."].iter().any(|start| self.file_name().starts_with(start))
    }

    pub fn is_guard(&self) -> bool {
        self.permissions == "---p" && self.is_anonymous()
    }
}

/// Such as libjemalloc, libtcmalloc or libtbbmalloc. glibc's `libc_malloc_debug` keeps glibc's heap.
pub fn is_allocator(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("lib") && name.contains("malloc") && !name.starts_with("libc_")
}

/// This keeps five of an area's two dozen lines, and runs several times a second.
pub fn parse(text: &str) -> Vec<Area<'_>> {
    let mut areas = Vec::<Area>::new();
    for line in text.lines() {
        if !line.starts_with(|first: char| first.is_ascii_uppercase()) {
            areas.extend(heading(line));
        } else if let (Some(area), Some((label, value))) = (areas.last_mut(), line.split_once(':'))
        {
            match label {
                // The kernel counts hugetlb pages apart from all other figures.
                "Rss" | "Pss" | "Private_Hugetlb" | "Shared_Hugetlb" => {
                    let bytes = value.trim_end_matches("kB").trim().parse().unwrap_or(0u64) << 10;
                    area.resident += if label == "Pss" { 0 } else { bytes };
                    area.proportional += if label.starts_with('P') { bytes } else { 0 };
                }
                "VmFlags" => area.is_like_tables = value.contains(" dd") && value.contains(" nr"),
                _ => {}
            }
        }
    }
    areas
}

fn heading(line: &str) -> Option<Area<'_>> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    Some(Area {
        range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
        permissions: fields.next()?,
        inode: fields.nth(2)?.parse().ok()?,
        name: fields.next().unwrap_or_default().trim_start(),
        ..Area::default()
    })
}
