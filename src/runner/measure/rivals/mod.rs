//! The allocators that `compare` knows by name.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

pub struct Rival {
    /// None for the system's allocator with other settings.
    pub library: Option<PathBuf>,
    pub variables: &'static [(&'static str, &'static str)],
}
