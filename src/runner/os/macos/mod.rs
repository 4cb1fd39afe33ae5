//! macOS. All of this has been compiled and linked, but it has never run on a Mac.

pub mod absent;
pub mod checkup;
pub mod footprint;
pub mod job;
pub mod lineage;
mod preload;
pub mod process_tree;
pub mod proof;
pub mod rivals;
pub mod self_test;
pub mod session_file;
pub mod signals;

pub use absent::{cpu_list, huge_page_advice, huge_page_warning, libraries, privileges, require};
pub use preload::*;

use crate::runner::inspect::Cpu;

/// The end of this system's Rust target names.
pub const RUST_PLATFORM: &str = "apple-darwin";

/// The one processor for which this runner carries macOS libraries.
pub const MAC_PROCESSOR: Option<Cpu> =
    Some(if cfg!(target_arch = "aarch64") { Cpu::Arm64 } else { Cpu::X86_64 });
