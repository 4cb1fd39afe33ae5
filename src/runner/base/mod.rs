//! Errors, output, files and units.

pub mod failure;
pub mod files;
pub mod html;
pub mod output;
pub mod units;
