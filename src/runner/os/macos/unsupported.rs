//! What only Linux has. Each item takes the place of Linux's, and refuses by name where a user can
//! ask for it.

use anyhow::Result;

use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::runner::base::failure::usage;

pub fn refusal(name: &str) -> String {
    format!("{name} is not available on macOS")
}

/// Fails unless this system has the option of that name, which only Linux does.
pub fn require(option: &str) -> Result<()> {
    Err(usage(refusal(option)))
}

pub mod cpu_list {
    /// macOS cannot pin a process, so no such list exists.
    #[derive(Clone, Copy)]
    pub enum CpuList {}

    impl std::str::FromStr for CpuList {
        type Err = String;

        fn from_str(_: &str) -> Result<Self, String> {
            Err(super::refusal("pinning to processors"))
        }
    }
}

// The settings behind the next two items are refused as they are read.

pub fn huge_page_warning(_: HugePages) -> Option<String> {
    None
}

pub fn huge_page_advice(_: Obstacle, _: HugePages) -> Option<String> {
    None
}

pub fn filter_variable() -> Option<(&'static str, &'static str)> {
    None
}
