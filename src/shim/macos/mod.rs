//! The macOS library, which takes the place of the whole `shim` module there. It has been linked
//! and inspected, but it has never run on a Mac.
//!
//! mimalloc starts at load and makes its own system calls: none of Linux's routing applies.

mod load;
#[cfg(interposing)]
mod tuples;

#[cfg(interposing)]
mod entry;
mod fork;
mod host;
mod proof;

// The shared modules below reach the system through these, which have namesakes on Linux.
mod backing;
mod gate;
mod sandbox;
mod session_file;
mod sys;
mod thread;

#[allow(dead_code, reason = "Linux uses the rest")]
#[path = "../counters.rs"]
mod counters;
#[path = "../environment.rs"]
mod environment;
#[path = "../exit_summary.rs"]
mod exit_summary;
#[allow(dead_code, reason = "Linux uses the rest")]
#[path = "../mimalloc/options.rs"]
mod options;
#[allow(dead_code, reason = "Linux uses the rest")]
#[path = "../report.rs"]
mod report;
#[allow(dead_code, reason = "Linux uses the rest")]
#[path = "../session.rs"]
mod session;
#[path = "../text.rs"]
mod text;
#[path = "../zone/mod.rs"]
mod zone;

#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}

// The precompiled `core` and `compiler_builtins` name this, although nothing here unwinds.
core::arch::global_asm!(
    ".text",
    ".private_extern _rust_eh_personality",
    ".p2align 2",
    "_rust_eh_personality: .long 0",
);

#[link(name = "System")]
unsafe extern "C" {}
