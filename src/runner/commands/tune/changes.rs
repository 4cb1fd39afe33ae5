//! The changes to the default settings that are worth a try.

use anyhow::Result;

use super::goal::Goal;
use crate::protocol::settings::{HugePages, Key};
use crate::runner::config::Choices;
use crate::runner::measure::allocator::{Allocator, Heap};
use crate::runner::os;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    key: Key,
    value: &'static str,
}

const fn change(key: Key, value: &'static str) -> Change {
    Change { key, value }
}

/// The most promising first, since a small budget reaches only the first few.
const FOR_SPEED: &[Change] = &[
    change(Key::Boost, "on"),
    change(Key::HugePages, "always"),
    change(Key::Mimalloc, "purge_delay=-1"),
    change(Key::Boost, "direct-calls"),
    change(Key::Boost, "fault-ahead"),
    change(Key::Boost, "runtime-heaps"),
    change(Key::HugePages, "hugetlb"),
    change(Key::StartAfter, "0"),
    change(Key::Boost, "builtin-pages"),
    change(Key::Mimalloc, "page_reclaim_on_free=0"),
    change(Key::Mimalloc, "page_full_retain=16"),
    change(Key::HugePages, "hugetlb-1g"),
];

pub const FOR_MEMORY: &[Change] =
    &[change(Key::HugePages, "never"), change(Key::Mimalloc, "purge_delay=0")];

/// These save memory in some programs and cost it in others.
const MAYBE_FOR_MEMORY: &[Change] = &[
    change(Key::StartAfter, "0"),
    change(Key::Mimalloc, "page_reclaim_on_free=0"),
    change(Key::Mimalloc, "page_full_retain=0"),
];

const FOR_POSTGRES: Change = change(Key::Boost, "on,pg-json");

impl Change {
    /// Whether the two give one setting, or one of mimalloc's options, a value each.
    fn clashes_with(self, other: Self) -> bool {
        let option = |change: Self| change.value.split('=').next();
        self.key == other.key && (self.key != Key::Mimalloc || option(self) == option(other))
    }

    /// A mode that the kernel cannot give would only repeat another.
    fn is_possible(self) -> bool {
        let mode = HugePages::parse(self.value).ok().filter(|_| self.key == Key::HugePages);
        mode.and_then(os::huge_page_warning).is_none()
    }
}

/// In the order in which to try them for the command `line`.
pub fn worth_trying(line: &str, goal: Goal, memory_is_limited: bool) -> Vec<Change> {
    if goal != Goal::Speed {
        return [FOR_MEMORY, MAYBE_FOR_MEMORY].concat();
    }
    let mut changes = FOR_SPEED.to_vec();
    let place = if memory_is_limited { 0 } else { 3 };
    changes.splice(place..place, FOR_MEMORY.iter().copied());
    if line.contains("postgres") || line.contains("pg_ctl") {
        changes.insert(place, FOR_POSTGRES);
    }
    changes.retain(|change| change.is_possible());
    changes
}

/// `base` with the first of `ranked`, with the first two, and so on, leaving out what clashes.
pub fn accumulate(base: &[Change], ranked: &[Change]) -> Vec<Vec<Change>> {
    let mut together = base.to_vec();
    let mut sets = Vec::new();
    for &next in ranked {
        if !together.iter().any(|earlier| earlier.clashes_with(next)) {
            together.push(next);
            sets.push(together.clone());
        }
    }
    sets
}

/// The shim with these changes, named by them.
pub fn allocator(changes: &[Change]) -> Result<Allocator> {
    let mut choices = Choices::default();
    changes.iter().try_for_each(|change| choices.set(change.key, change.value))?;
    let name = if changes.is_empty() { "the default".into() } else { choices.flags().join(" ") };
    Ok(Allocator { name, heap: Heap::Shim(choices), variables: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_is_a_valid_setting() {
        for &change in
            FOR_SPEED.iter().chain(FOR_MEMORY).chain(MAYBE_FOR_MEMORY).chain([&FOR_POSTGRES])
        {
            assert!(allocator(&[change]).is_ok(), "{change:?}");
        }
    }

    #[test]
    fn changes_add_up_unless_they_clash() {
        let ranked = ["purge_delay=-1", "purge_delay=0", "page_full_retain=16"];
        let sets = accumulate(&FOR_MEMORY[..1], &ranked.map(|value| change(Key::Mimalloc, value)));
        let names: Vec<_> = sets.iter().map(|set| allocator(set).unwrap().name).collect();
        let first = "--huge-pages=never --mimalloc=purge_delay=-1";
        assert_eq!(names, [first.to_owned(), format!("{first},page_full_retain=16")]);
    }
}
