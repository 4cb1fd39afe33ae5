//! The allocators and settings that are compared.

use anyhow::Result;

use crate::harness::work_dir::WorkDir;
use crate::inputs::builds;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub name: &'static str,
    /// The value for `mishim compare -a`.
    pub allocator: &'static str,
}

const fn candidate(name: &'static str, allocator: &'static str) -> Candidate {
    Candidate { name, allocator }
}

pub const GLIBC: Candidate = candidate("glibc", "system");
pub const GLIBC_HUGE: Candidate = candidate("glibc-huge", "glibc-huge");
pub const PLAIN_MIMALLOC: Candidate = candidate("mimalloc 3.7.3", "./libmimalloc-3.7.3.so");
pub const SNMALLOC: Candidate = candidate("snmalloc", "./libsnmalloc-0.7.6.so");
pub const JEMALLOC: Candidate = candidate("jemalloc", "jemalloc");
pub const GLIBC_LEAN: Candidate = candidate("glibc, 2 arenas", "glibc-lean");
pub const JEMALLOC_LEAN: Candidate = candidate("jemalloc, tuned", "jemalloc-lean");
pub const TCMALLOC: Candidate = candidate("tcmalloc", "tcmalloc");
pub const MISHIM: Candidate = candidate("mishim", "mishim");
pub const BOOST: Candidate = candidate("mishim --boost", "mishim:boost");
pub const COUNTERS: Candidate = candidate("mishim --stats", "mishim:stats");
pub const EVERYTHING: Candidate = candidate("mishim --boost --stats", "mishim:boost,stats");
pub const PG_JSON: Candidate = candidate("mishim --boost=pg-json", "mishim:boost=pg-json");
pub const BUILTIN_PAGES: Candidate =
    candidate("mishim --boost=builtin-pages", "mishim:boost=builtin-pages");
pub const BARE_PRELOAD: Candidate = candidate("mishim (bare preload)", "./lib/libmishim.so");
/// The library of the runner that `--baseline` names.
pub const BASELINE: Candidate = candidate("mishim (baseline)", "./baseline/libmishim.so");

/// Rivals that the distribution packages: the library's name up to `.so`, and Debian's package.
const PACKAGED: [(Candidate, &str, &str); 3] = [
    (candidate("packaged mimalloc", "mimalloc"), "libmimalloc", "libmimalloc2.0"),
    (JEMALLOC, "libjemalloc", "libjemalloc2"),
    (TCMALLOC, "libtcmalloc_minimal", "libtcmalloc-minimal4"),
];

pub fn is_rival(name: &str) -> bool {
    !name.starts_with(MISHIM.name)
}

/// glibc, every rival that this machine has, mishim without and with its boosts, and any baseline.
pub fn all(work: &WorkDir) -> Result<Vec<Candidate>> {
    builds::plain_mimalloc(work)?;
    let libraries = work.run("/sbin/ldconfig -p").unwrap_or_default();
    let mut candidates = vec![GLIBC, GLIBC_HUGE, PLAIN_MIMALLOC];
    if work.has("g++") {
        builds::snmalloc(work)?;
        candidates.push(SNMALLOC);
    } else {
        eprintln!("Leaving out snmalloc; on Debian: sudo apt-get install g++");
    }
    for (rival, library, package) in PACKAGED {
        if libraries.contains(&format!("{library}.so")) {
            candidates.push(rival);
        } else {
            eprintln!("Leaving out {library}; on Debian: sudo apt-get install {package}");
        }
    }
    candidates.extend([MISHIM, BOOST]);
    candidates.extend(work.baseline.is_some().then_some(BASELINE));
    Ok(candidates)
}

/// Those of `wanted` that this machine has, and any baseline.
pub fn among(work: &WorkDir, wanted: &[Candidate]) -> Result<Vec<Candidate>> {
    let mut candidates = all(work)?;
    candidates.retain(|it| wanted.iter().chain([&BASELINE]).any(|kept| kept.name == it.name));
    Ok(candidates)
}
