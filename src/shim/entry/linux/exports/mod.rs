//! The library's interface: thin adapters from glibc's C functions to the modules below.
//!
//! There is no `operator new`, `strdup` or `reallocarray`. libstdc++ and libc build those on
//! `malloc`, whoever defines it, and a program that replaces one relies on that. See also [`super::operators`].

mod aliases;
mod allocation;
mod children;
mod inspection;
mod limits;
mod missing;
mod privileges;
mod process;

pub use aliases::repoint_libc;
