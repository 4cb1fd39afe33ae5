//! The `mishim` command.

// Rust's own start-up ignores SIGPIPE and opens closed standard streams, and `run` must hand both
// to its program as it found them.
#![cfg_attr(not(test), no_main)]

#[allow(dead_code, reason = "the shim uses the rest")]
mod protocol;
mod runner;

#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code, reason = "the test harness has its own"))]
extern "C" fn main() -> std::ffi::c_int {
    runner::os::inherited::capture();
    let status =
        runner::commands::execute().unwrap_or_else(|error| runner::base::failure::print(&error));
    // Unlike a return, this flushes standard output.
    std::process::exit(status)
}
