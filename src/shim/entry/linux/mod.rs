//! The library for Linux with glibc.

mod exports;
mod fork;
mod load;
mod mappings;
mod mimalloc_hooks;
mod operators;
mod paging;

// On aarch64 the precompiled `compiler_builtins` names this, although nothing here unwinds.
core::arch::global_asm!(
    ".section .rodata.rust_eh_personality",
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: .zero 4",
    ".text",
);

#[link(name = "c")]
unsafe extern "C" {}
