//! A profile on one screen.

use super::Profile;

pub fn render(profile: &Profile) -> String {
    format!("{} processes, {} stacks\n", profile.processes.len(), profile.code.stacks.len())
}
