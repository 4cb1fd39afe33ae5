//! The kernel's huge-page settings, each with the command that changes it.

use serde_json::{Value, json};

use super::{refuses_huge_pages, text_of};
use crate::protocol::settings::HugePages;
use crate::runner::base::units::Bytes;
use crate::runner::inspect::Finding;
use crate::runner::inspect::Severity::{Info, Warning};
use crate::runner::os::huge_pages::{
    Pool, TRANSPARENT, transparent_mode_file, transparent_setting,
};

pub struct Transparent {
    /// The file that decides, and its word.
    mode: (String, Option<String>),
    defrag: Option<String>,
    is_off_for_us: bool,
}

impl Transparent {
    pub fn read() -> Self {
        let file = transparent_mode_file();
        let word = transparent_setting(&file);
        Self {
            mode: (file, word),
            defrag: transparent_setting("defrag"),
            is_off_for_us: refuses_huge_pages(&text_of("/proc/self/status")),
        }
    }

    pub fn facts(&self) -> Value {
        json!({ "enabled": self.mode.1, "defrag": self.defrag })
    }

    pub fn mode_finding(&self) -> Finding {
        let (file, word) = &self.mode;
        let change =
            |purpose, word| format!("to {purpose}: echo {word} | sudo tee {TRANSPARENT}/{file}");
        let (severity, state, advice) = match word.as_deref() {
            None => (
                Warning,
                "missing",
                "boot a kernel with CONFIG_TRANSPARENT_HUGEPAGE, and mount /sys".into(),
            ),
            Some("never") => (
                Warning,
                "off (never), which costs much of the gain",
                change("turn them on", "madvise"),
            ),
            Some("always") => (
                Info,
                "given to every program (always), so glibc's heap has them too",
                change("give them only on request", "madvise"),
            ),
            Some(_) => (
                Info,
                "given on request (madvise), which is all that the shim needs",
                change("give them to every program", "always"),
            ),
        };
        severity.finding(
            "transparent-huge-pages",
            format!("transparent huge pages are {state}"),
            advice,
        )
    }

    pub fn findings(&self) -> Vec<Finding> {
        let inherited = (self.is_off_for_us && self.mode.1.is_some()).then(|| {
            Warning.finding(
                "huge-pages-disabled",
                "a parent of this process switched huge pages off for its descendants (PR_SET_THP_DISABLE)",
                "start programs from another parent, such as a new login",
            )
        });
        [Some(self.mode_finding()), self.defrag_finding(), inherited]
            .into_iter()
            .flatten()
            .collect()
    }

    fn defrag_finding(&self) -> Option<Finding> {
        let word = self.defrag.as_deref()?;
        let (effect, purpose, other) = match word {
            "defer" | "never" => (
                "a fault never waits for compaction, and takes a small page when memory is fragmented",
                "get more huge pages, at the risk of stalls",
                "madvise",
            ),
            _ => (
                "a fault on the heap can stall for compaction when memory is fragmented",
                "take small pages instead of waiting",
                "defer",
            ),
        };
        let advice = format!("to {purpose}: echo {other} | sudo tee {TRANSPARENT}/defrag");
        Some(Info.finding("defrag", format!("defrag is {word}: {effect}"), advice))
    }
}

/// Each hugetlb pool that a setting can draw on, as JSON and as a finding.
pub fn pools() -> (Vec<Value>, Vec<Finding>) {
    let describe = |mode: HugePages| {
        let pool = Pool::of(mode)?;
        let state = match pool.total {
            0 => "is empty".to_owned(),
            total => format!("has {} of {total} free", pool.available),
        };
        let cause = format!(
            "the hugetlb pool of {} pages {state}; only --huge-pages={} uses it",
            Bytes(pool.page_bytes),
            mode.name()
        );
        let advice = format!("to set aside 2 GiB more: {}", pool.growth_command());
        let facts = json!({ "page_bytes": pool.page_bytes, "total": pool.total, "available": pool.available });
        Some((facts, Info.finding("hugetlb-pool", cause, advice)))
    };
    [HugePages::Hugetlb, HugePages::Hugetlb1G].into_iter().filter_map(describe).unzip()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_gives_no_huge_pages_gets_a_warning() {
        let finding = |word: Option<&str>| {
            let mode = ("enabled".into(), word.map(Into::into));
            Transparent { mode, defrag: None, is_off_for_us: false }.mode_finding()
        };
        let severities = [None, Some("never"), Some("madvise"), Some("always")]
            .map(|word| finding(word).severity);
        assert_eq!(severities, [Warning, Warning, Info, Info]);
        assert!(
            finding(Some("never"))
                .advice
                .ends_with(&format!("echo madvise | sudo tee {TRANSPARENT}/enabled"))
        );
    }
}
