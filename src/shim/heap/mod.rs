//! The heap that a program sees: mimalloc, the arenas and the system allocator behind one set of
//! operations.

mod call;
mod contents;
mod double_free;
mod draining;
pub mod gate;
pub mod limits;
mod realloc;
mod request;
mod routing;
pub mod small;
mod spans;
pub mod start;
mod system;
pub mod usage;

pub use call::{end_thread, trim, with_thread_heap};
pub use realloc::reallocate;
pub use request::Request;
pub use routing::{allocate, allocate_plain, free, usable_size};
pub use system::out_of_memory;
