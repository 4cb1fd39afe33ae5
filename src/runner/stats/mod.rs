//! Reading the counters of a session, and presenting them.

mod advice;
mod json;
mod session;
mod snapshot;
mod summary;
mod watch;

pub use advice::warnings;
pub use json::render as render_json;
pub use session::Session;
pub use snapshot::{Counters, ProcessStats, Snapshot};
pub use summary::render as render_summary;
pub use watch::MemoryWatch;
