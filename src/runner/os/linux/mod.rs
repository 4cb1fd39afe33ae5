//! Linux with glibc.

pub mod control_group;
pub mod cpu_list;
pub mod descendants;
mod filter_probe;
pub mod huge_pages;
pub mod memory;
pub mod proc;
pub mod process_tree;
pub mod signals;

pub use filter_probe::filter_variable;
pub use huge_pages::{huge_page_advice, huge_page_warning};

use crate::protocol::settings::Settings;
use crate::runner::binary::macho::Cpu;

/// The end of this system's Rust target names.
pub const RUST_PLATFORM: &str = "unknown-linux-gnu";

/// The one processor for which this runner carries macOS libraries.
pub const MAC_PROCESSOR: Option<Cpu> = None;

/// Fails unless this system has the option of that name. Linux has them all.
pub fn require(_option: &str) -> anyhow::Result<()> {
    Ok(())
}

/// Why these settings cannot be had on this system.
pub fn unsupported_setting(settings: &Settings) -> Option<String> {
    (settings.macos_mode != Settings::DEFAULT.macos_mode).then(|| {
        "macos-mode works only on macOS; zone-model is its counterpart on Linux".to_owned()
    })
}
