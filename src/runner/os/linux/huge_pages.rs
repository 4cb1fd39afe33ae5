//! What the kernel can give in huge pages, and how to make it give more.

use std::fs;

use crate::protocol::residency::{kib_field, leading_number};
use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::runner::base::units::Bytes;

pub const TRANSPARENT: &str = "/sys/kernel/mm/transparent_hugepage";

/// The bracketed word in one of the files for transparent huge pages, such as `enabled`.
pub fn transparent_setting(file: &str) -> Option<String> {
    let text = fs::read_to_string(format!("{TRANSPARENT}/{file}")).ok()?;
    Some(text.split_once('[')?.1.split_once(']')?.0.to_owned())
}

/// The file that decides. Since Linux 6.8 each page size has one, which may override the general one.
pub fn transparent_mode_file() -> String {
    let size = fs::read(format!("{TRANSPARENT}/hpage_pmd_size"))
        .ok()
        .and_then(|text| leading_number(&text));
    let own = format!("hugepages-{}kB/enabled", size.unwrap_or(0) >> 10);
    if transparent_setting(&own).is_some_and(|word| word != "inherit") {
        own
    } else {
        "enabled".into()
    }
}

/// Why advice gets no transparent huge pages, with the remedy.
pub fn transparent_obstacle() -> Option<String> {
    let file = transparent_mode_file();
    match transparent_setting(&file).as_deref() {
        None => Some("this kernel shows no transparent huge pages; it needs CONFIG_TRANSPARENT_HUGEPAGE and /sys".into()),
        Some("never") => Some(format!(
            "transparent huge pages are off; to turn them on: echo madvise | sudo tee {TRANSPARENT}/{file}"
        )),
        Some(_) => None,
    }
}

/// The hugetlb pages of one size.
pub struct Pool {
    pub page_bytes: u64,
    pub total: u64,
    /// Free and not promised to any mapping.
    pub available: u64,
}

impl Pool {
    /// The pool that a hugetlb mode draws on, if the kernel supports its page size.
    pub fn of(mode: HugePages) -> Option<Self> {
        let page_bytes = match mode {
            HugePages::Hugetlb1G => 1 << 30,
            _ => kib_field(&fs::read("/proc/meminfo").ok()?, b"Hugepagesize:")?,
        };
        let read = |file| leading_number(&fs::read(format!("{}/{file}", folder(page_bytes))).ok()?);
        let available = read("free_hugepages")?.saturating_sub(read("resv_hugepages")?);
        Some(Self { page_bytes, total: read("nr_hugepages")?, available })
    }

    /// The command that adds room for a heap of 1 GiB and its copy after a fork.
    pub fn growth_command(&self) -> String {
        let pages = self.total + (2u64 << 30).div_ceil(self.page_bytes);
        format!("echo {pages} | sudo tee {}/nr_hugepages", folder(self.page_bytes))
    }
}

fn folder(page_bytes: u64) -> String {
    format!("/sys/kernel/mm/hugepages/hugepages-{}kB", page_bytes >> 10)
}

/// Why the kernel cannot give what was asked for by name. `auto` asks for nothing in particular.
pub fn huge_page_warning(mode: HugePages) -> Option<String> {
    let obstacle = match mode {
        HugePages::Auto | HugePages::Never => None,
        HugePages::Always => transparent_obstacle(),
        HugePages::Hugetlb | HugePages::Hugetlb1G => pool_obstacle(mode),
    };
    obstacle.map(|obstacle| format!("huge-pages={}: {obstacle}", mode.name()))
}

fn pool_obstacle(mode: HugePages) -> Option<String> {
    let Some(pool) = Pool::of(mode) else {
        return Some("this kernel has no hugetlb pool of that page size, so the heap uses transparent huge pages".into());
    };
    // The shim leaves a page free for each that it takes.
    let needed = 2;
    let state = if pool.total == 0 {
        "is empty".into()
    } else {
        format!("has {} free of the {needed} needed", pool.available)
    };
    (pool.available < needed).then(|| {
        format!(
            "the hugetlb pool of {} pages {state}, so the heap uses transparent huge pages; to fill it: {}",
            Bytes(pool.page_bytes),
            pool.growth_command()
        )
    })
}

/// What to tell a user whose program met this obstacle, unless that was said before launch.
pub fn huge_page_advice(obstacle: Obstacle, mode: HugePages) -> Option<String> {
    let pool = || {
        Pool::of(mode)
            .map_or(String::new(), |pool| format!("; to add to it: {}", pool.growth_command()))
    };
    let advice = match obstacle {
        _ if mode == HugePages::Never => return None,
        Obstacle::TransparentPagesOff if mode == HugePages::Always => return None,
        Obstacle::TransparentPagesOff => transparent_obstacle()?,
        Obstacle::DisabledByProgram => {
            "the program switched transparent huge pages off for itself".into()
        }
        Obstacle::Sandboxed => {
            "the program installed a seccomp filter, which might forbid asking for them".into()
        }
        Obstacle::PoolMissing if huge_page_warning(mode).is_some() => return None,
        Obstacle::PoolMissing => {
            format!("the program found no hugetlb pool, and used transparent ones{}", pool())
        }
        Obstacle::PoolLow => format!(
            "the hugetlb pool ran low, since as much as is taken must stay free for forks, so the rest of the heap used transparent ones{}",
            pool()
        ),
    };
    Some(format!("huge pages: {advice}"))
}
