//! How much of a process's private memory is resident, and how much of that is on huge pages.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Residency {
    /// Resident memory that no file backs: the heaps, the stacks and a little else.
    pub anonymous_bytes: u64,
    pub huge_bytes: u64,
}

impl Residency {
    /// Reads the text of `/proc/PID/smaps_rollup`.
    pub fn from_rollup(text: &[u8]) -> Option<Self> {
        // The kernel counts hugetlb pages apart from all other figures.
        let hugetlb = kib_field(text, b"Private_Hugetlb:")?
            .saturating_add(kib_field(text, b"Shared_Hugetlb:")?);
        Some(Self {
            anonymous_bytes: kib_field(text, b"Anonymous:")?.saturating_add(hugetlb),
            huge_bytes: kib_field(text, b"AnonHugePages:")?.saturating_add(hugetlb),
        })
    }
}

/// The bytes in a line such as `MemAvailable:  1234 kB`.
pub fn kib_field(text: &[u8], label: &[u8]) -> Option<u64> {
    let rest = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(label))?;
    leading_number(rest)?.checked_mul(1024)
}

pub fn leading_number(text: &[u8]) -> Option<u64> {
    let digits = text.trim_ascii_start().split(|byte| !byte.is_ascii_digit()).next()?;
    core::str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hugetlb_pages_count_as_both_resident_and_huge() {
        let text = b"Anonymous:  4100 kB\nAnonHugePages: 2048 kB\nShared_Hugetlb: 0 kB\nPrivate_Hugetlb: 2048 kB\n";
        let expected = Residency { anonymous_bytes: 6148 << 10, huge_bytes: 4096 << 10 };
        assert_eq!(Residency::from_rollup(text), Some(expected));
        assert_eq!(Residency::from_rollup(b""), None);
    }
}
