//! The preload library. It has no Rust API: its interface is the C symbols that it exports.
//!
//! The code is compiled under `cfg(preload)`, in the inner build that the build script starts, and
//! for its unit tests, which leave the entry points out.
#![cfg_attr(not(test), no_std)]

#[cfg(any(preload, test))]
#[allow(dead_code, reason = "the runner uses the rest")]
mod protocol;

#[cfg(any(preload, test))]
#[cfg_attr(test, allow(dead_code, unused_imports, reason = "only the entry points use the rest"))]
mod shim;
