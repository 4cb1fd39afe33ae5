//! Reading executables and libraries without running them.

pub mod elf;
#[cfg(target_os = "linux")]
pub mod machine_code;
pub mod macho;
mod source;

pub use source::Source;
