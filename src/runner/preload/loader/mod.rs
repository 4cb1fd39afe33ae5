//! How each system's loader is told about the library.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

pub struct Embedded {
    pub file_name: &'static str,
    pub content: &'static [u8],
    /// Of the content. Hashing it at each launch would delay the program.
    pub hash: &'static str,
}
