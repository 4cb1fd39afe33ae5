//! The memory file behind a session: finding the runner's, or making one's own.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{create, map_alone, open, sealed};

#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
pub use macos::{map_alone, open};
