//! Linux with glibc.

pub mod huge_pages;
mod preload;

pub use huge_pages::huge_page_warning;
pub use preload::*;
