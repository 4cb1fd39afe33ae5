//! mimalloc's functions, options and private layout. Nothing here decides anything.

pub mod fork;
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "Linux uses the rest"))]
pub mod options;

#[cfg(target_os = "linux")]
mod adapter;
#[cfg(target_os = "linux")]
mod api;
#[cfg(target_os = "linux")]
pub mod free_lists;
#[cfg(target_os = "linux")]
mod freed_blocks;
#[cfg(target_os = "linux")]
pub mod layout;
#[cfg(target_os = "linux")]
pub mod page;
#[cfg(target_os = "linux")]
pub mod size_classes;
#[cfg(target_os = "linux")]
pub mod starting_memory;
#[cfg(target_os = "linux")]
pub mod thread_heap;

#[cfg(target_os = "linux")]
pub use api::*;
