//! Linux with glibc.

pub mod allocators;
pub mod checkup;
pub mod cpu_list;
pub mod footprint;
pub mod huge_pages;
mod instruments;
pub mod job;
pub mod libraries;
pub mod lineage;
mod loader_cache;
pub mod members;
mod preload;
pub mod privileges;
pub mod process_tree;
pub mod proof;
pub mod rivals;
pub mod self_test;
pub mod session_file;
pub mod signals;

pub use huge_pages::{huge_page_advice, huge_page_warning};
pub use preload::*;

/// The end of this system's Rust target names.
pub const RUST_PLATFORM: &str = "unknown-linux-gnu";

/// The one processor for which this runner carries macOS libraries.
pub const MAC_PROCESSOR: Option<crate::runner::inspect::Cpu> = None;

/// Fails unless this system has the option of that name. Linux has them all.
pub fn require(_option: &str) -> anyhow::Result<()> {
    Ok(())
}
