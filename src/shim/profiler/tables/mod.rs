//! The memory that the profiler's tables live in.

pub mod footprint;
pub mod memory;
pub mod shared;
