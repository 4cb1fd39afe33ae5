//! The runner. Each folder imports only those listed before it.
#![cfg_attr(
    target_os = "macos",
    allow(dead_code, unused_imports, reason = "the commands that only Linux has use the rest")
)]

// The blank lines keep rustfmt from sorting the layers.
pub mod base;

mod binary;

pub mod os;

mod config;

mod preload;

mod inspect;

mod boost;

mod launch;

mod session;

mod profile;

mod measure;

pub mod commands;
