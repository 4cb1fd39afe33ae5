//! Counting every call, and sampling some with their stacks.

#[cfg(target_os = "linux")]
pub mod attach;
#[cfg(target_os = "linux")]
pub mod counted;
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "Linux uses the rest"))]
pub mod counters;
pub mod exit_summary;
#[cfg(target_os = "linux")]
pub mod last_reading;
#[cfg(target_os = "linux")]
mod runtimes;
#[cfg(target_os = "linux")]
pub mod sampler;
#[cfg(target_os = "linux")]
mod tables;
#[cfg(target_os = "linux")]
mod unwind;
