//! Errors, output, files and units.

pub mod failure;
pub mod files;
pub mod html;
pub mod output;
#[allow(dead_code, reason = "the benchmarks use the rest")]
pub mod plot;
pub mod units;
