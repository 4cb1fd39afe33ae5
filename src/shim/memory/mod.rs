//! The page manager: where the heap's memory lies, which pages back it, and when it goes back to
//! the kernel. docs/internals/page-manager.md explains the whole.

// The decisions, as plain values.
pub mod ledger;

// The kernel behind them.
pub mod density;
pub mod discard;
mod hugetlb;
mod kernel;
pub mod strays;
pub mod transparent;
pub mod window;

// The process's ledgers, and the blocks that they hand out.
pub mod accounts;
pub mod arenas;
pub mod commons;
pub mod deferred;
pub mod kept_block;
mod lock;
pub mod mapped_blocks;
mod notes;
pub mod observer;
pub mod pools;
pub mod slack;
pub mod slices;
pub mod system_heap;

// The steps that give memory back, and who takes them.
pub mod background;
mod holes;
pub mod manager;
mod round;
mod sweep;
pub mod threads;

pub use holes::relist;
pub use hugetlb::{has_room_for as pool_serves, is_in_use as uses_pool};

/// Call this once, before any block is handed out.
pub fn prepare() {
    window::place();
    hugetlb::choose_pool(transparent::mode());
}
