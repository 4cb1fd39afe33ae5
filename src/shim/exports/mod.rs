//! The library's interface: thin adapters from glibc's C functions to the modules below.
//!
//! There is no `operator new`, `strdup` or `reallocarray`. libstdc++ and libc build those on
//! `malloc`, whoever defines it, and a program that replaces one relies on that.

mod aliases;
mod allocation;
mod inspection;
mod privileges;
mod process;

pub use aliases::repoint_libc;

/// Looks up the functions that we pass calls on to. That can wait for their first use, except in
/// the child of a threaded program: a look-up takes a lock that a lost thread may have held.
pub fn resolve_forwarded() {
    inspection::resolve();
    privileges::resolve();
    process::resolve();
}
