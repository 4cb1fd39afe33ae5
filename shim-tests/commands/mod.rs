//! The runner's commands, one module each.

mod compare;
mod doctor;
pub mod profile;
mod report;
mod run;
mod self_test;
mod settings;
mod setup;
mod top;
mod tune;
