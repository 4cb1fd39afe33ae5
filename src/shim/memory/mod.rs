//! The page manager: where the heap's memory lies, which pages back it, and when it goes back to
//! the kernel. docs/internals/page-manager.md explains the whole.

// What is known, and the decisions as plain values.
mod accounts;
mod mode;
mod policy;
mod ranges;
pub mod strays;
pub mod window;

// The kernel's side.
mod advice;
mod density;
mod hugetlb;
mod mapping;
mod transparent;

// Growing.
pub mod fault_ahead;
mod growth;
pub mod kept_block;
pub mod mapped_blocks;
pub mod reuse;
pub mod runtime_heaps;
pub mod system_heap;

// Giving back.
pub mod deferred;
mod holes;
mod lock;
mod purge;
mod sweep;
pub mod threads;
mod unmap;

pub mod manager;

pub use advice::before_filter;
pub use holes::relist;
pub use hugetlb::has_room_for as pool_serves;
pub use mapping::{discard, is_on_huge_pages, map, prepare, unmap};
pub use mode::choose;
pub use transparent::{make_small, note_process_switch};
pub use unmap::unmap_free_slices;
