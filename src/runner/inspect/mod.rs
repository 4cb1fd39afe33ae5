//! Reading executables without running them, and judging what a preload would do to them.

mod builtin;
mod checkup;
pub mod elf;
mod env_line;
mod examine;
mod finding;
#[cfg(test)]
mod fuzz;
pub mod jemalloc;
mod library_access;
mod macho;
mod resolve;
mod rustup;
mod source;

pub use checkup::Checkup;
pub use examine::{Depth, Subject, examine, examine_file};
pub use finding::{Finding, Severity};
pub use library_access::closed_library;
pub use macho::{Cpu, PREDICTION};
pub use resolve::{Resolved, locate, resolve};
pub use source::Source;
