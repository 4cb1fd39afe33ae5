//! All that the shim and the runner share. Nothing here allocates or makes a system call.

pub mod attach;
pub mod boost;
#[cfg(target_os = "linux")]
pub mod filter;
#[cfg(target_os = "linux")]
pub mod filter_program;
pub mod mappings;
mod mimalloc_names;
pub mod mimalloc_options;
pub mod plan;
pub mod profile;
pub mod readable;
pub mod residency;
pub mod session;
pub mod settings;
pub mod values;
pub mod window;
