//! Tests that launch real processes under the real library.
//!
//! A test that needs more than a C compiler is marked `#[ignore]`; `.ci/run` installs what those
//! need and runs them too.

mod support;

mod commands;
mod compat;
mod footprint;
mod layers;
mod real;
mod shim;
