//! The settings that a user chose, checked but still as text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::failure::{suggestion, usage};
use super::os;
use super::output::printable;
use crate::protocol::mimalloc_options;
use crate::protocol::settings::{Key, Settings};
use crate::protocol::values::{Expected, Invalid};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    values: BTreeMap<Key, String>,
}

impl Choices {
    /// The choices in `MISHIM_*` variables. An empty variable counts as unset.
    pub fn from_variables() -> Result<Self> {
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
        if let Some(reason) = os::unsupported(&settings) {
            return Err(usage(reason));
        }
        self.values.insert(key, text);
        Ok(())
    }

    /// Lays `stronger` over these choices.
    pub fn override_with(&mut self, stronger: &Self) -> Result<()> {
        stronger.iter().try_for_each(|(key, text)| self.set(key, text))
    }

    pub fn remove(&mut self, key: Key) {
        self.values.remove(&key);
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

fn refusal(key: Key, Invalid { text, expected }: Invalid) -> anyhow::Error {
    let nearest = match expected {
        Expected::OneOf(words) => suggestion(text, words.iter().copied()),
        Expected::MimallocOption => suggestion(text, mimalloc_options::NAMES.iter().copied()),
        _ => String::new(),
    };
    usage(format!("{}: '{}' is not {expected}{nearest}", key.name(), printable(text)))
}
