//! Heap profiles: from the sampler's shared tables to a recording that can be saved.

#[cfg(target_os = "linux")]
pub mod assemble;
#[cfg(target_os = "linux")]
pub mod live;
#[cfg(target_os = "linux")]
pub mod module_files;
#[cfg(target_os = "linux")]
mod reader;
pub mod recording;
#[cfg(target_os = "linux")]
pub mod tables;
