//! Settings, from flags, variables and a config file.

mod choices;
pub mod config_file;
mod flags;

pub use choices::Choices;
pub use flags::SettingArgs;
