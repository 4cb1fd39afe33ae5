//! Errors, output, files and units.

pub mod failure;
pub mod files;
pub mod html;
#[cfg(target_os = "linux")]
pub mod http;
pub mod output;
#[allow(dead_code, reason = "the benchmarks use the rest")]
pub mod plot;
pub mod units;
