//! Linux with glibc.

pub mod futex;
pub mod sandbox;
pub mod sys;
pub mod thread;
