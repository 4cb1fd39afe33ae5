//! The runner: one module a command, above the modules that they share.

pub mod cli;

mod compare;
mod doctor;
mod lib_command;
mod profile;
mod report;
mod run;
mod setup;
mod top;
mod tune;

mod boost;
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
