//! The flags for settings, made from their declarations, and the order in which sources win.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{Choices, config_file};
use crate::protocol::settings::Key;

const HEADING: &str = "Settings";
/// Elsewhere only the long help shows these.
const ABOUT_MACOS: [Key; 2] = [Key::MacosMode, Key::ZoneModel];

/// Flatten this into a command's arguments to give it every setting and `--config`.
#[derive(Clone, Default)]
pub struct SettingArgs {
    config: Option<PathBuf>,
    flags: Vec<(Key, String)>,
}

impl SettingArgs {
    /// Flags beat variables, and variables beat the file.
    pub fn choices(&self) -> Result<Choices> {
        let mut choices =
            self.config.as_deref().map(config_file::read).transpose()?.unwrap_or_default();
        choices.override_with(&Choices::from_variables()?)?;
        for (key, text) in &self.flags {
            choices.set(*key, text)?;
        }
        Ok(choices)
    }
}

fn flag(key: Key) -> Arg {
    let declared = key.declaration();
    let mut help = declared.help.to_owned();
    if !declared.words.is_empty() {
        help += &format!(" [values: {}]", declared.words.join(", "));
    }
    if !declared.default.is_empty() {
        help += &format!(" [default: {}]", declared.default);
    }
    let flag = Arg::new(key.name())
        .long(key.name())
        .value_name(declared.value_name)
        .action(ArgAction::Append)
        .help(format!("{help} [env: {}]", declared.variable))
        .hide_short_help(!cfg!(target_os = "macos") && ABOUT_MACOS.contains(&key))
        .help_heading(HEADING);
    match declared.bare {
        Some(bare) => flag.num_args(0..=1).require_equals(true).default_missing_value(bare),
        None => flag,
    }
}

impl clap::Args for SettingArgs {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .long("config")
            .value_name("FILE")
            .value_parser(clap::value_parser!(PathBuf))
            .help("Read settings from a TOML file")
            .help_heading(HEADING);
        command.args(Key::ALL.iter().copied().map(flag)).arg(config)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |&key: &Key| {
            let mut values: Vec<_> = matches.get_many::<String>(key.name())?.cloned().collect();
            Some((key, if key.declaration().is_list { values.join(",") } else { values.pop()? }))
        };
        let flags = Key::ALL.iter().filter_map(given).collect();
        Ok(Self { config: matches.get_one("config").cloned(), flags })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn only_the_long_help_has_the_flags_about_macos() {
        let mut command = <SettingArgs as clap::Args>::augment_args(Command::new("run"));
        let (short, long) =
            (command.render_help().to_string(), command.render_long_help().to_string());
        for flag in ["--macos-mode", "--zone-model"] {
            assert!(long.contains(flag) && !short.contains(flag), "{flag}");
        }
        assert!(short.contains("--huge-pages"));
    }

    #[test]
    fn the_manual_lists_every_setting_as_declared() {
        let page = include_str!("../../../docs/reference/settings.md");
        let code = |words: &[&str]| {
            words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
        };
        for &key in Key::ALL {
            let declared = key.declaration();
            let values = if declared.words.is_empty() {
                declared.value_name.to_owned()
            } else {
                code(declared.words)
            };
            let default = if declared.default.is_empty() {
                "none".to_owned()
            } else {
                code(&[declared.default])
            };
            let row = format!(
                "| `{}` | `{}` | {values} | {default} | {} |",
                key.name(),
                declared.variable,
                declared.help
            );
            assert!(page.contains(&row), "docs/reference/settings.md needs this row:\n{row}");
        }
    }
}
