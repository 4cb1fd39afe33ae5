//! Opt-in speed-ups that reach beyond the allocator.

use super::environment::Environment;
use crate::protocol::settings::Settings;

pub fn apply_at_load(_environment: Environment, _settings: &Settings) {}
