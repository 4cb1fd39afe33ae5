//! The preload library. It has no Rust API: its interface is the C symbols that it exports.
//!
//! The code is compiled only under `cfg(preload)`, in the inner build that `build.rs` starts.
#![cfg_attr(not(test), no_std)]

#[cfg(any(preload, test))]
#[allow(dead_code, reason = "the runner uses the rest")]
mod protocol;

#[cfg(all(preload, target_os = "linux"))]
mod shim;
#[cfg(all(preload, target_os = "macos"))]
#[path = "shim/macos/mod.rs"]
mod shim;

// The parts of the shim that need no host process, for their unit tests.
#[cfg(all(test, not(preload)))]
#[allow(dead_code, reason = "their callers exist only under cfg(preload)")]
#[path = "shim/testable.rs"]
mod shim;
