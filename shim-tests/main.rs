//! Tests that launch real processes under the real library.
//!
//! A test that needs more than a C compiler is marked `#[ignore]`; `.ci/run` installs what those
//! need and runs them too.

mod support;

mod bench;
mod builtin_pages;
mod compare;
mod compat;
mod counters;
mod direct_calls;
mod doctor;
mod fault_ahead;
mod huge_pages;
mod library;
mod pg_json;
mod profile;
mod real_programs;
mod report;
mod run;
mod self_test;
mod settings;
mod setup;
mod stress;
mod top;
mod tune;
mod zones;
