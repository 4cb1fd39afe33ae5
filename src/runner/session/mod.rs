//! Collecting counters from a tree of processes, and presenting them.

mod advice;
#[cfg(target_os = "linux")]
pub mod attach;
mod counted_run;
#[cfg(test)]
mod fuzz;
mod json;
mod mapping;
#[cfg(target_os = "linux")]
pub mod members;
mod session_file;
mod snapshot;
mod summary;
mod watch;

pub use counted_run::CountedRun;
pub use json::render as render_json;
pub use mapping::Session;
pub use snapshot::{Counters, ProcessStats, Snapshot};
