//! macOS. All of this has been compiled and linked, but it has never run on a Mac.

pub mod descendants;
pub mod memory;
pub mod process_tree;
pub mod signals;
pub mod unsupported;

pub use unsupported::{cpu_list, filter_variable, huge_page_advice, huge_page_warning, require};

use crate::protocol::settings::Settings;
use crate::runner::binary::macho::Cpu;

/// The end of this system's Rust target names.
pub const RUST_PLATFORM: &str = "apple-darwin";

/// The one processor for which this runner carries macOS libraries.
pub const MAC_PROCESSOR: Option<Cpu> =
    Some(if cfg!(target_arch = "aarch64") { Cpu::Arm64 } else { Cpu::X86_64 });

/// Why these settings cannot be had on this system.
pub fn unsupported_setting(settings: &Settings) -> Option<String> {
    settings.lacking_on_macos().next().map(|key| unsupported::refusal(key.name()))
}
