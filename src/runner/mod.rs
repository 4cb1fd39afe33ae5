//! The runner: one module a command, above the modules that they share.
#![cfg_attr(
    target_os = "macos",
    allow(dead_code, unused_imports, reason = "the commands that only Linux has use the rest")
)]

pub mod cli;

mod compare;
mod doctor;
mod lib_command;
mod report;
mod run;
mod self_test;

mod cache;
mod choices;
mod config_file;
pub mod failure;
mod files;
mod html;
pub mod inherited;
mod inspect;
mod launch;
mod library;
mod os;
mod output;
mod preflight;
mod recording;
mod setting_args;
mod stats;
mod supervise;
mod units;

// Only Linux has these. On macOS each has a stand-in that refuses by name.
#[cfg(target_os = "linux")]
mod boost;
#[cfg(target_os = "linux")]
mod profile;
#[cfg(target_os = "linux")]
mod setup;
#[cfg(target_os = "linux")]
mod top;
#[cfg(target_os = "linux")]
mod tune;
#[cfg(target_os = "macos")]
use os::absent::{boost, profile, setup, top, tune};
