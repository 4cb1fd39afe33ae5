//! Signals, processes and what the kernel shows of them. Each system offers the same items.

pub mod inherited;
pub mod interrupt;
mod tree;
mod usage;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use usage::Usage;
