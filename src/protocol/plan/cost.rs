//! Which libraries are worth patching.
//!
//! Each patched page is copied, which takes about 4 µs in every process, whether or not its code
//! ever runs. What pays that back is a library that does much of the program's work and calls its
//! own small functions through the PLT. Size stands in for the first, and call sites for the second.
//! The process must also live long enough, which only its earlier runs can tell.

use super::Header;
use crate::protocol::settings::file_name;

/// Every program loads some of these and few spend their time calling within them. The shim also
/// needs libc while it patches. Before version 2.34, glibc's names are links to numbered files.
const RUNTIMES: [&str; 10] = [
    "libc.so",
    "libc-2.",
    "libm.so",
    "libm-2.",
    "ld-linux",
    "ld-2.",
    "linux-vdso",
    "libstdc++.so",
    "libgcc_s.so",
    "libmishim",
];
/// A program with no more code than this is patched throughout, in about 0.1 ms.
const SMALL_PROGRAM_BYTES: u64 = 64 << 10;
/// This much costs 4 ms, and as much private memory.
pub const MAX_CODE_BYTES: u64 = 4 << 20;
/// A library must hold at least one part in this many of the program's code.
const MIN_SHARE: u64 = 5;
/// libjq has about 80 and libsqlite3 50, which gain; libxml2 has 7.
const MIN_OWN_SITES_PER_PAGE: u32 = 20;

/// After this many runs in a row that ended before breaking even, a program is left unpatched until
/// one lasts. So no more than this many runs lose, and a mix of brief and long ones stays patched.
pub const MAX_BRIEF_RUNS: u8 = 8;

/// The CPU time in which a gain of 4% repays the patching of this many pages.
pub fn break_even_microseconds(pages: u32) -> u64 {
    u64::from(pages) * 100
}

pub fn is_runtime(path: &[u8]) -> bool {
    RUNTIMES.iter().any(|name| file_name(path).starts_with(name.as_bytes()))
}

#[derive(Clone, Copy)]
pub struct Program {
    /// In the executable and all its libraries but the runtimes.
    pub code_bytes: u64,
}

impl Program {
    /// Whether a library of this size could be worth it. If not, no plan is made or looked for.
    pub fn considers(self, code_bytes: u64) -> bool {
        self.is_small() || code_bytes <= MAX_CODE_BYTES && code_bytes * MIN_SHARE >= self.code_bytes
    }

    pub fn gains_from(self, plan: &Header) -> bool {
        plan.sites > 0 && (self.is_small() || plan.own_sites / MIN_OWN_SITES_PER_PAGE >= plan.pages)
    }

    pub fn is_small(self) -> bool {
        self.code_bytes <= SMALL_PROGRAM_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: u64 = 1024;

    #[test]
    fn only_a_fair_share_of_the_code_is_considered() {
        let [jq, compiler, clang] = [600, 22_000, 110_000].map(|n| Program { code_bytes: n * KIB });
        assert!(jq.considers(186 * KIB));
        assert!(!compiler.considers(1200 * KIB));
        assert!(!clang.considers(50_000 * KIB));
    }

    #[test]
    fn sparse_calls_pay_only_in_a_small_program() {
        let sparse = Header { sites: 3766, own_sites: 1930, pages: 270, ..Header::default() };
        let dense = Header { sites: 4516, own_sites: 3756, pages: 46, ..Header::default() };
        let [small, large] = [20, 2000].map(|n| Program { code_bytes: n * KIB });
        assert!(large.gains_from(&dense) && !large.gains_from(&sparse));
        assert!(small.gains_from(&Header { sites: 1, pages: 1, ..Header::default() }));
        assert!(!small.gains_from(&Header::default()));
    }

    #[test]
    fn runtimes_are_known_by_their_file_names() {
        assert!(is_runtime(b"/lib/libc.so.6") && is_runtime(b"/lib64/ld-linux-x86-64.so.2"));
        assert!(is_runtime(b"/lib/libc-2.31.so") && is_runtime(b"/lib64/ld-2.28.so"));
        assert!(!is_runtime(b"/opt/libc.so.d/libcurl.so.4"));
    }
}
