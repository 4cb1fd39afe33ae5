//! Proof that a command's `malloc` was the one that a candidate names.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

pub struct Proof {
    pub active: bool,
    /// Why not, or else which programs went past the allocator.
    pub remark: Option<String>,
}
