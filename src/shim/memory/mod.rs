//! Where the heap's memory lies, which pages back it, and when it goes back to the kernel.

mod auto;
mod chunks;
mod density;
pub mod fault_ahead;
mod free_slices;
mod growth;
mod hugetlb;
mod mapping;
mod mode;
pub mod purge;
mod transparent;
pub mod window;

pub use auto::{Origin, note_mapped_block_ending};
pub use free_slices::unmap_free_slices;
pub use growth::{note_block, note_mapped_block};
pub use hugetlb::has_room_for as pool_serves;
pub use mapping::{discard, map, prepare};
pub use mode::choose;
pub use transparent::{keep_small, note_process_switch};
