//! Heap profiles: from the sampler's shared tables to a recording that can be saved.

#[cfg(target_os = "linux")]
pub mod assemble;
#[cfg(target_os = "linux")]
pub mod background;
#[cfg(target_os = "linux")]
pub mod capture;
#[cfg(target_os = "linux")]
pub mod guard;
#[cfg(target_os = "linux")]
mod live;
#[cfg(target_os = "linux")]
pub mod memory_alarm;
#[cfg(target_os = "linux")]
mod module_files;
#[cfg(target_os = "linux")]
pub mod monitor;
#[cfg(target_os = "linux")]
pub mod publish;
#[cfg(target_os = "linux")]
mod reader;
pub mod recording;
#[cfg(target_os = "linux")]
mod resident;
#[cfg(target_os = "linux")]
pub mod runtimes;
#[cfg(target_os = "linux")]
pub mod series;
#[cfg(target_os = "linux")]
pub mod snapshot_socket;
#[cfg(target_os = "linux")]
pub mod tables;
