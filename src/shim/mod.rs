//! Everything that runs inside the user's process. Each part imports only those before it;
//! docs/internals/architecture.md draws them.
//!
//! On macOS mimalloc starts at load and makes its own system calls, so Linux's routing is left out.

mod os;

#[cfg(target_os = "linux")]
mod loader;

#[cfg_attr(target_os = "macos", allow(dead_code, reason = "Linux uses the rest"))]
mod session;

mod mimalloc;

#[cfg(target_os = "linux")]
mod memory;

#[cfg(target_os = "linux")]
mod heap;

#[cfg(target_os = "linux")]
mod boost;

mod profiler;

mod zone;

mod entry;
