//! The library, the cache that holds it, and the environment that loads it.

pub mod cache;
mod environment;
pub mod library;
mod loader;

pub use environment::Environment;
pub use loader::{
    PRELOAD_VARIABLE, embedded_library, link_flags, preload_entries, preload_obstacle,
};
