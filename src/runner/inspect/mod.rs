//! Can a preload reach this program? Judged from its files, without running it.

mod builtin;
mod elf;
mod env_line;
mod examine;
mod finding;
#[cfg(test)]
mod fuzz;
pub mod jemalloc;
mod library_access;
mod macho;
pub mod preflight;
mod resolve;
mod rustup;
pub mod sharp;
mod subject;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

pub use examine::{examine, examine_file};
pub use finding::{Finding, Severity};
pub use library_access::closed_library;
pub use macho::PREDICTION;
pub use resolve::{Resolved, locate, resolve};
pub use subject::{Depth, Subject};
