//! The zone in a macOS process. It has been linked and inspected, but it has never run on a Mac.

mod facts;
mod fork;
pub mod gate;
pub mod host;
pub mod registry;
pub mod self_check;
