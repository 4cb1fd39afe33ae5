//! The allocators and settings that are compared.

use anyhow::Result;

use crate::inputs::builds;
use crate::workshop::Workshop;

#[derive(Clone, Copy)]
pub struct Contender {
    pub name: &'static str,
    /// The value for `mishim compare -a`.
    pub allocator: &'static str,
}

const fn contender(name: &'static str, allocator: &'static str) -> Contender {
    Contender { name, allocator }
}

pub const GLIBC: Contender = contender("glibc", "system");
pub const GLIBC_HUGE: Contender = contender("glibc-huge", "glibc-huge");
pub const PLAIN_MIMALLOC: Contender = contender("mimalloc 3.7.3", "./libmimalloc-3.7.3.so");
pub const JEMALLOC: Contender = contender("jemalloc", "jemalloc");
pub const MISHIM: Contender = contender("mishim", "mishim");
pub const BOOST: Contender = contender("mishim --boost", "mishim:boost");
pub const COUNTERS: Contender = contender("mishim --stats", "mishim:stats");
pub const EVERYTHING: Contender = contender("mishim --boost --stats", "mishim:boost,stats");
pub const PG_JSON: Contender = contender("mishim --boost=pg-json", "mishim:boost=pg-json");
pub const BARE_PRELOAD: Contender = contender("mishim (bare preload)", "./lib/libmishim.so");

/// Rivals that the distribution packages: the library's name up to `.so`, and Debian's package.
const PACKAGED: [(Contender, &str, &str); 3] = [
    (contender("packaged mimalloc", "mimalloc"), "libmimalloc", "libmimalloc2.0"),
    (JEMALLOC, "libjemalloc", "libjemalloc2"),
    (contender("tcmalloc", "tcmalloc"), "libtcmalloc_minimal", "libtcmalloc-minimal4"),
];

pub fn is_rival(name: &str) -> bool {
    !name.starts_with(MISHIM.name)
}

/// glibc, every rival that this machine has, and mishim without and with its boosts.
pub fn everyone(workshop: &Workshop) -> Result<Vec<Contender>> {
    builds::plain_mimalloc(workshop)?;
    let libraries = workshop.run("/sbin/ldconfig -p").unwrap_or_default();
    let mut contenders = vec![GLIBC, GLIBC_HUGE, PLAIN_MIMALLOC];
    for (rival, library, package) in PACKAGED {
        if libraries.contains(&format!("{library}.so")) {
            contenders.push(rival);
        } else {
            eprintln!("Leaving out {library}; on Debian: sudo apt-get install {package}");
        }
    }
    contenders.extend([MISHIM, BOOST]);
    Ok(contenders)
}
