//! mimalloc 3.7.3's options, so that a misspelt name is refused instead of ignored.

pub use super::mimalloc_names::NAMES;
use super::values::{Expected, Invalid, list, parse_size, parse_switch, same_word};

/// Older names that mimalloc still reads, each with today's.
const FORMER_NAMES: &[(&str, &str)] = &[
    ("eager_region_commit", "arena_eager_commit"),
    ("reset_decommits", "purge_decommits"),
    ("large_os_pages", "allow_large_os_pages"),
    ("reset_delay", "purge_delay"),
    ("limit_os_alloc", "disallow_os_alloc"),
    ("abandoned_reclaim_on_free", "page_reclaim_on_free"),
    ("minimal_purge_size", "arena_purge_min_size"),
];

/// Options that mimalloc holds in KiB, although it reads them in bytes.
const SIZES_IN_KIB: &[&str] = &[
    "reserve_os_memory",
    "arena_reserve",
    "arena_purge_min_size",
    "arena_max_object_size",
    "arena_purge_immediate_size",
    "remap_threshold",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MimallocOption {
    /// One of [`NAMES`].
    pub name: &'static str,
    /// In bytes, if the option is a size.
    pub value: i64,
}

impl MimallocOption {
    pub fn is_held_in_kib(&self) -> bool {
        SIZES_IN_KIB.contains(&self.name)
    }
}

/// Reads `NAME=VALUE,NAME=VALUE`.
pub fn parse(text: &str) -> impl Iterator<Item = Result<MimallocOption, Invalid<'_>>> {
    list(text).map(|entry| {
        let bad_value = Invalid { text: entry, expected: Expected::MimallocValue };
        let (name, value) = entry.split_once(['=']).unwrap_or((entry, ""));
        let unknown = Invalid { text: name.trim(), expected: Expected::MimallocOption };
        Ok(MimallocOption {
            name: find(name).ok_or(unknown)?,
            value: parse_value(value).ok_or(bad_value)?,
        })
    })
}

/// Today's name for an option, which may carry its variable's `MIMALLOC_` prefix.
pub fn find(name: &str) -> Option<&'static str> {
    let name = name.trim();
    let name = match name.split_at_checked("mimalloc_".len()) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("mimalloc_") => rest,
        _ => name,
    };
    let current = NAMES.iter().filter(|name| !name.is_empty()).map(|&name| (name, name));
    let mut known = current.chain(FORMER_NAMES.iter().copied());
    known.find(|(known, _)| same_word(known, name)).map(|(_, current)| current)
}

fn parse_value(text: &str) -> Option<i64> {
    let size = || i64::try_from(parse_size(text).ok()?).ok();
    text.trim().parse().ok().or_else(size).or_else(|| parse_switch(text).ok().map(i64::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(text: &str) -> Result<(&str, i64), Expected> {
        let option = parse(text).next().unwrap();
        option.map(|option| (option.name, option.value)).map_err(|invalid| invalid.expected)
    }

    #[test]
    fn names_and_values_forgive_spelling() {
        assert_eq!(one("Purge-Delay = -1"), Ok(("purge_delay", -1)));
        assert_eq!(one("MIMALLOC_LARGE_OS_PAGES=on"), Ok(("allow_large_os_pages", 1)));
        assert_eq!(one("arena_reserve=64 MiB"), Ok(("arena_reserve", 64 << 20)));
    }

    #[test]
    fn the_wrong_half_is_named() {
        assert_eq!(one("purge_dely=1"), Err(Expected::MimallocOption));
        assert_eq!(one("purge_delay=soon"), Err(Expected::MimallocValue));
        assert_eq!(one("purge_delay"), Err(Expected::MimallocValue));
    }
}
