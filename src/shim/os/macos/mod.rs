//! macOS. Each module has a namesake for Linux.

pub mod sandbox;
pub mod sys;
pub mod thread;
