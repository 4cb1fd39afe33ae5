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
mod report;
mod sampler;
mod session;
mod start;
mod usage;

mod backing;
mod mimalloc;
mod pages;
mod release;
mod repoint;
mod window;

mod elf;
mod environment;
mod sandbox;
mod sys;
mod text;
mod thread;

#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}

#[link(name = "c")]
#[link(name = "pthread")]
unsafe extern "C" {}
