//! The library for macOS. It has been linked and inspected, but it has never run on a Mac.

#[cfg(any(test, interposing))]
mod functions;
#[cfg(preload)]
mod load;
#[cfg(interposing)]
mod tuples;

// The precompiled `core` and `compiler_builtins` name this, although nothing here unwinds.
#[cfg(preload)]
core::arch::global_asm!(
    ".text",
    ".private_extern _rust_eh_personality",
    ".p2align 2",
    "_rust_eh_personality: .long 0",
);

#[cfg(preload)]
#[link(name = "System")]
unsafe extern "C" {}
