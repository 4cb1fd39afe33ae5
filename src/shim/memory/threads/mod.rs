//! The pages that threads own, and taking them from a thread that has stopped calling.

mod atomics;
mod block_cache;
mod call;
mod gate;
#[cfg(test)]
mod model;
mod supervisor;
mod table;

pub use call::{Call, after_fork_in_child, begin_bare_thread, end_thread, has_cached, set_watched};
pub use supervisor::{Supervisor, others_have_caches};
