//! Measuring candidates against each other, for `compare` and `tune`.

pub mod allocator;
pub mod candidate;
mod capture;
pub mod comparison;
pub mod conclusion;
pub mod engine;
pub mod failure;
pub mod figure;
mod input;
#[cfg(target_os = "linux")]
mod instruments;
mod job;
mod launchers;
pub mod metric;
pub mod sample;
mod sampler;
pub mod warming;

pub mod parameters;
pub mod progress;
mod proof;
pub mod rivals;
mod script;
mod server;
#[cfg(test)]
mod simulation;
pub mod statistics;
mod supervisor;
pub mod tables;
pub mod terminal;
mod trial;
pub mod wording;
pub mod workload;
