//! Linux with glibc.

pub mod allocators;
pub mod huge_pages;
pub mod libraries;
mod loader_cache;
mod preload;

pub use huge_pages::huge_page_warning;
pub use preload::*;
