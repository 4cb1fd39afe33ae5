//! The settings that a user chose, checked but still as text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::protocol::mimalloc_options;
use crate::protocol::settings::{Key, Settings};
use crate::protocol::values::{Expected, Invalid};
use crate::runner::base::failure::{suggestion, usage};
use crate::runner::base::output::printable;
use crate::runner::os;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    values: BTreeMap<Key, String>,
}

impl Choices {
    /// The choices in `MISHIM_*` variables. An empty variable counts as unset.
    pub fn from_variables() -> Result<Self> {
        refuse_misspelt_variables()?;
        let mut choices = Self::default();
        for &key in Key::ALL {
            let name = key.declaration().variable;
            let value = std::env::var_os(name).unwrap_or_default();
            if !value.is_empty() {
                choices.set(key, &value.to_string_lossy()).with_context(|| format!("in {name}"))?;
            }
        }
        Ok(choices)
    }

    /// Finds a setting by name, or fails with the nearest name.
    pub fn key(name: &str) -> Result<Key> {
        Key::parse(name).map_err(|_| {
            let nearest = suggestion(name, Key::NAMES.iter().copied());
            usage(format!("unknown setting '{}'{nearest}", printable(name.trim())))
        })
    }

    /// Replaces a setting's value, except that mimalloc's options add to the earlier ones.
    pub fn set(&mut self, key: Key, text: &str) -> Result<()> {
        let text = match self.values.get(&key) {
            Some(earlier) if key == Key::Mimalloc => format!("{earlier},{}", text.trim()),
            _ => text.trim().to_owned(),
        };
        let mut settings = Settings::DEFAULT;
        settings.set(key, &text).map_err(|invalid| refusal(key, invalid))?;
        if let Some(reason) = os::unsupported_setting(&settings) {
            return Err(usage(reason));
        }
        self.values.insert(key, text);
        Ok(())
    }

    /// Lays `stronger` over these choices.
    pub fn override_with(&mut self, stronger: &Self) -> Result<()> {
        stronger.iter().try_for_each(|(key, text)| self.set(key, text))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &str)> {
        self.values.iter().map(|(&key, text)| (key, text.as_str()))
    }

    pub fn settings(&self) -> Settings<'_> {
        let mut settings = Settings::DEFAULT;
        for (key, text) in self.iter() {
            settings.set(key, text).expect("`set` checked every value");
        }
        settings
    }

    /// The flags that make these choices, such as `--huge-pages=always`.
    pub fn flags(&self) -> Vec<String> {
        let flag = |(key, text): (Key, &str)| match key.declaration().bare {
            Some(bare) if bare == text => format!("--{}", key.name()),
            _ => format!("--{}={text}", key.name()),
        };
        self.iter().map(flag).collect()
    }
}

/// Other `MISHIM_*` variables are let through: scripts use the prefix for their own.
fn refuse_misspelt_variables() -> Result<()> {
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let Some(word) =
            name.to_uppercase().strip_prefix("MISHIM_").map(|rest| rest.replace('_', "-"))
        else {
            continue;
        };
        let resembles = |key: &&Key| {
            strsim::normalized_damerau_levenshtein(&word, &key.name().to_uppercase()) >= 0.8
        };
        if let Some(meant) = Key::ALL
            .iter()
            .find(resembles)
            .map(|key| key.declaration().variable)
            .filter(|&meant| meant != name)
        {
            return Err(usage(format!(
                "unknown variable {}; did you mean '{meant}'?",
                printable(&name)
            )));
        }
    }
    Ok(())
}

fn refusal(key: Key, Invalid { text, expected }: Invalid) -> anyhow::Error {
    let nearest = match expected {
        Expected::OneOf(words) => suggestion(text, words.iter().copied()),
        Expected::MimallocOption => suggestion(text, mimalloc_options::NAMES.iter().copied()),
        _ => String::new(),
    };
    usage(format!("{}: '{}' is not {expected}{nearest}", key.name(), printable(text)))
}
