//! Linux with glibc.

pub mod control_group;
pub mod futex;
pub mod membarrier;
pub mod mutex;
pub mod populate;
pub mod sandbox;
pub mod signals;
pub mod spare_stack;
pub mod sys;
pub mod thread;
pub mod vfork;
