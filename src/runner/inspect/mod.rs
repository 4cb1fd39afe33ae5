//! Reading executables without running them.

pub mod elf;
mod env_line;
mod resolve;
mod source;

pub use resolve::{Resolved, resolve};
pub use source::Source;
