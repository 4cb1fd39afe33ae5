//! What only a Linux machine can tell of an ELF file.

pub mod allocators;
pub mod glibc;
pub mod libraries;
mod loader_cache;
pub mod privileges;
