//! Allocators and runtimes that are compiled into a program, known by text that survives stripping.

use anyhow::Result;

use crate::runner::binary::elf::Elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Sanitizer,
    Jemalloc,
    Mimalloc,
    Tcmalloc,
    Go,
}

const MARKERS: [(Builtin, &str); 5] = [
    (Builtin::Sanitizer, "allocator is out of memory trying to allocate"),
    (Builtin::Jemalloc, "<jemalloc>: "),
    (Builtin::Mimalloc, "mimalloc: warning: "),
    (Builtin::Tcmalloc, "TCMALLOC_RELEASE_RATE"),
    (Builtin::Go, "runtime: out of memory: cannot allocate"),
];

impl Builtin {
    pub fn description(self) -> &'static str {
        match self {
            Self::Sanitizer => "a sanitizer's allocator",
            Self::Jemalloc => "its own jemalloc",
            Self::Mimalloc => "its own mimalloc",
            Self::Tcmalloc => "its own tcmalloc",
            Self::Go => "Go's heap",
        }
    }
}

/// Reads all of the program's code and data.
pub fn find(program: &Elf) -> Result<Option<Builtin>> {
    let mut found = None;
    program.scan(|piece| {
        let holds = |marker: &str| memchr::memmem::find(piece, marker.as_bytes()).is_some();
        found = found.or_else(|| MARKERS.iter().find(|entry| holds(entry.1)).map(|entry| entry.0));
    })?;
    Ok(found)
}
