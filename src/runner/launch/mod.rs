//! Preparing a command to run under the shim, and supervising it.

mod command;
pub mod prepare;
pub mod supervise;

pub use command::Launch;
