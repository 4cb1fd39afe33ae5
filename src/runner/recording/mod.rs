//! A profile as it is saved: its model, its file, the names of its frames and its summary.
//!
//! The recorder interns raw stacks in a [`CodeBuilder`], has a [`Symbolizer`] name them, and puts
//! the result in a [`Profile`]. Nothing that reads a profile needs the binaries again.

mod amount;
mod code;
pub mod file;
mod model;
pub mod summary;
mod symbols;

pub use amount::{Amount, Bucket};
pub use code::{Code, CodeBuilder, Frame, Function, Module, ModuleId, Place, StackId};
pub use model::{Dropped, Ending, Figures, Process, Profile, Site};
pub use symbols::Symbolizer;
