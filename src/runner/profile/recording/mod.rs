//! A profile as it is saved: its model, its file, the names of its frames and its summary.
//!
//! The recorder interns raw stacks in a [`CodeBuilder`], has a [`Symbolizer`] name them, and puts
//! the result in a [`Profile`]. Nothing that reads a profile needs the binaries again.

mod amount;
pub mod callers;
pub mod code;
pub mod file;
mod heap_tools;
pub mod histogram;
mod merging;
mod metric;
mod model;
mod origin;
pub mod pprof;
pub mod resident;
pub mod resident_summary;
pub mod summary;
mod symbols;
pub mod trace;
mod tree;
mod validation;
mod wrappers;

pub use amount::{Amount, Bucket, Short};
pub use code::{
    Code, CodeBuilder, Frame, Function, FunctionId, Interner, Module, ModuleId, Naming, Place,
    RawFrame, StackId,
};
pub use metric::{Estimate, Metric};
pub use model::{Dropped, Ending, Figures, Process, Profile, Runtime, Site};
#[cfg(target_os = "linux")]
pub use symbols::kept;
pub use symbols::{Symbolizer, UNKNOWN, read_ahead};
