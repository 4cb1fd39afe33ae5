//! What the dynamic loader has mapped, and which definition of a name comes after the shim's.

pub mod bindings;
pub mod elf;
pub mod function;
pub mod glibc;
pub mod hooks;
pub mod malloc_debug;
pub mod next_allocator;
pub mod repoint;
pub mod search_order;
pub mod thread_keys;
