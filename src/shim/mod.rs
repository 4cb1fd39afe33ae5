//! Everything that runs inside the user's process. docs/architecture.md draws the layers.

mod exports;
mod load;

mod boost;
mod counted;
mod counters;
mod exit_summary;
mod fork;
mod gate;
mod heap;
mod leftovers;
mod report;
mod sampler;
mod session;
mod session_file;
mod start;
mod usage;
mod zone_model;

mod backing;
mod mimalloc;
mod pages;
mod release;
mod repoint;
mod window;
mod zone;

mod elf;
mod environment;
mod futex;
mod sandbox;
mod search_order;
mod sys;
mod text;
mod thread;

#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}

// On aarch64 the precompiled `compiler_builtins` names this, although nothing here unwinds.
core::arch::global_asm!(
    ".section .rodata.rust_eh_personality",
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: .zero 4",
    ".text",
);

#[link(name = "c")]
#[link(name = "pthread")]
unsafe extern "C" {}
