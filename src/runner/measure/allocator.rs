//! What `-a` names: `BASE[:ITEM,...]`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::proof::Claim;
use super::rivals;
use crate::protocol::boost::Boost;
use crate::protocol::settings::{Key, ZONE_MODEL_LABEL, ZoneModel};
use crate::protocol::values::same_word;
use crate::runner::base::failure::{suggestion, usage};
use crate::runner::base::output::printable;
use crate::runner::config::{Choices, config_file};
use crate::runner::launch::prepare::Request;
use crate::runner::preload::{Environment, PRELOAD_VARIABLE, library, preload_obstacle};

#[derive(Clone, Debug, PartialEq)]
pub enum Heap {
    /// Whatever the program uses when it is left alone.
    System,
    Shim(Choices),
    Library(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocator {
    /// Its label, or else the text that named it.
    pub name: String,
    pub heap: Heap,
    pub variables: Vec<(String, String)>,
}

/// An allocator that has been prepared for one command.
pub struct Prepared {
    pub environment: Environment,
    pub claim: Option<Claim>,
    pub warnings: Vec<String>,
}

impl Allocator {
    pub fn system() -> Self {
        Self { name: "system".into(), heap: Heap::System, variables: Vec::new() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (base, items) = text.split_once(':').unwrap_or((text, ""));
        let parse = || -> Result<Self> {
            let mut allocator = Self { name: text.into(), ..Self::base(base.trim())? };
            for (name, value) in split_items(items) {
                allocator.apply(&name, value.as_deref())?;
            }
            Ok(allocator)
        };
        parse().with_context(|| format!("-a {}", printable(text)))
    }

    fn base(name: &str) -> Result<Self> {
        let with = |heap| Self { heap, ..Self::system() };
        if same_word(name, "system") || same_word(name, rivals::SYSTEM_ALIAS) {
            Ok(Self::system())
        } else if same_word(name, "mishim") {
            Ok(with(Heap::Shim(Choices::default())))
        } else if let Some(name) = rivals::NAMES.iter().find(|known| same_word(known, name)) {
            let rival = rivals::find(name).map_err(usage)?;
            let variables =
                rival.variables.iter().map(|&(name, value)| (name.into(), value.into()));
            let heap = rival.library.map_or(Heap::System, Heap::Library);
            Ok(Self { variables: variables.collect(), ..with(heap) })
        } else if name.contains(['/', '.']) {
            Ok(with(Heap::Library(loadable(Path::new(name))?)))
        } else {
            let nearest =
                suggestion(name, rivals::NAMES.iter().copied().chain(["system", "mishim"]));
            Err(usage(format!("unknown allocator '{}'{nearest}", printable(name))))
        }
    }

    fn apply(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let needed = || value.ok_or_else(|| usage(format!("{} needs a value", printable(name))));
        let key = Key::ALL.iter().copied().find(|key| key.declaration().variable == name);
        let key = key.or(Key::parse(name).ok());
        match &mut self.heap {
            _ if name == "label" => self.name = needed()?.into(),
            _ if name == PRELOAD_VARIABLE => {
                return Err(usage("name the library itself, as in -a /path/to/library"));
            }
            Heap::Shim(choices) if name == "config" => {
                choices.override_with(&config_file::read(Path::new(needed()?))?)?;
            }
            Heap::Shim(choices) if key.is_some() || !is_variable(name) => {
                let key = key.map_or_else(|| Choices::key(name), Ok)?;
                choices.set(key, value.or(key.declaration().bare).map_or_else(needed, Ok)?)?;
            }
            _ if is_variable(name) => {
                self.variables.retain(|(earlier, _)| earlier != name);
                self.variables.push((name.into(), needed()?.into()));
            }
            _ => {
                return Err(usage(format!(
                    "'{}' is not label=TEXT or VARIABLE=VALUE, and only mishim takes settings",
                    printable(name)
                )));
            }
        }
        Ok(())
    }

    /// Whether this leaves the program as it is.
    pub fn is_plain(&self) -> bool {
        self.heap == Heap::System && self.variables.is_empty()
    }

    pub fn tunes_builtin_allocators(&self) -> bool {
        matches!(&self.heap, Heap::Shim(choices) if choices.settings().boosts.contains(Boost::BuiltinPages))
    }

    /// The words that must stand beside its figures wherever they are shown.
    pub fn caveat(&self) -> Option<&'static str> {
        let is_model =
            |text: &str| ZoneModel::parse(text).is_ok_and(|model| model != ZoneModel::Off);
        let variable = Key::ZoneModel.declaration().variable;
        let modelled = match &self.heap {
            Heap::Shim(choices) => choices.settings().zone_model != ZoneModel::Off,
            _ => self.variables.iter().any(|(name, value)| name == variable && is_model(value)),
        };
        modelled.then_some(ZONE_MODEL_LABEL)
    }

    /// `command` is the program that the boosts should be planned for.
    pub fn prepare(&self, command: &[OsString]) -> Result<Prepared> {
        let mut overrides = Environment::default();
        self.variables.iter().for_each(|(name, value)| overrides.set(name, value));
        let mut environment = unshimmed();
        environment.override_with(overrides.clone());
        let (library, warnings) = match &self.heap {
            Heap::System => {
                let warning = environment
                    .get(PRELOAD_VARIABLE)
                    .map(|list| format!("it runs with your {PRELOAD_VARIABLE}={}", list.display()));
                (None, Vec::from_iter(warning))
            }
            Heap::Library(path) => {
                environment.preload(path);
                (Some(path.clone()), Vec::new())
            }
            Heap::Shim(choices) => {
                let path = library::path(&choices.settings())?;
                // The untimed run shows what a preload does, which is better than a prediction.
                let request = Request {
                    overrides,
                    preflight: false,
                    ..Request::new(choices, &path, command)
                };
                let prepared = request.prepare();
                let warnings = prepared.warnings(choices);
                environment = prepared.environment;
                (Some(path), warnings)
            }
        };
        Ok(Prepared {
            environment,
            claim: Claim::of(library.as_deref(), &self.variables),
            warnings,
        })
    }

    /// Its variables, as a shell would take them.
    pub fn assignments(&self) -> String {
        let each = self.variables.iter().map(|(name, value)| format!("{name}={}", quote(value)));
        each.collect::<Vec<_>>().join(" ")
    }

    /// The same rival at its leanest usual settings, unless the user has chosen the settings.
    pub fn lean_variant(&self) -> Option<Self> {
        let tuning: Vec<_> =
            self.variables.iter().filter(|(name, _)| tunes(name)).cloned().collect();
        rivals::NAMES.iter().find_map(|lean| {
            let fast = Self::base(lean.strip_suffix("-lean")?).ok()?;
            let is_same = fast.heap == self.heap && fast.variables == tuning;
            (is_same && self.heap != Heap::System).then(|| self.replaced_by(lean))?
        })
    }

    /// Another allocator, with those of this one's variables that are meant for the program.
    pub fn replaced_by(&self, name: &str) -> Option<Self> {
        let mut other = Self::parse(name).ok()?;
        other.variables.extend(self.variables.iter().filter(|(name, _)| !tunes(name)).cloned());
        Some(other)
    }

    /// What to type before a program to run it this way.
    pub fn prefix(&self) -> String {
        let variables = self.assignments() + if self.variables.is_empty() { "" } else { " " };
        match &self.heap {
            Heap::System => variables,
            Heap::Library(path) => {
                format!("{variables}{PRELOAD_VARIABLE}={} ", quote(&path.to_string_lossy()))
            }
            Heap::Shim(choices) => {
                let flags: String = choices.flags().iter().map(|flag| quote(flag) + " ").collect();
                format!("{variables}mishim run {flags}-- ")
            }
        }
    }
}

/// The runner's environment without the shim, for hooks and for a server's load.
pub fn unshimmed() -> Environment {
    let mut environment = Environment::default();
    environment.unload_shim();
    environment
}

fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=,.:/".contains(c);
    if word.chars().all(is_plain) { word.into() } else { shell_words::quote(word).into_owned() }
}

fn loadable(path: &Path) -> Result<PathBuf> {
    let refuse = |why: &dyn std::fmt::Display| usage(format!("cannot preload it: {why}"));
    let path = std::path::absolute(path)?;
    if !path.metadata().map_err(|error| refuse(&error))?.is_file() {
        return Err(refuse(&"it is not a file"));
    }
    preload_obstacle(&path).map_or(Ok(path), |why| Err(refuse(&why)))
}

/// Whether an allocator reads it, and not the program.
pub fn tunes(variable: &str) -> bool {
    variable.contains("MALLOC_") || variable == "GLIBC_TUNABLES"
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// Splits at the commas that start a new item, which leaves lists such as `boost=a,b` whole.
fn split_items(text: &str) -> Vec<(String, Option<String>)> {
    let mut items: Vec<(String, Option<String>)> = Vec::new();
    for piece in super::parameters::split_list(text).iter().filter(|piece| !piece.is_empty()) {
        let (name, value) = match piece.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value)),
            None => (piece.trim(), None),
        };
        let is_item = match value {
            Some(_) => {
                is_variable(name) || ["label", "config"].contains(&name) || Key::parse(name).is_ok()
            }
            None => Key::parse(name).is_ok_and(|key| key.declaration().bare.is_some()),
        };
        match items.last_mut() {
            Some((last, Some(list))) if !is_item && continues(last, value.is_some()) => {
                list.extend([",", piece]);
            }
            _ => items.push((name.into(), value.map(str::to_owned))),
        }
    }
    items
}

/// Whether the value of `item` can go on after a comma.
fn continues(item: &str, with_assignment: bool) -> bool {
    match Key::parse(item) {
        Ok(Key::Mimalloc) => true,
        Ok(key) => key.declaration().is_list && !with_assignment,
        Err(_) => !with_assignment,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefix(text: &str) -> String {
        Allocator::parse(text).unwrap().prefix()
    }

    #[test]
    fn lists_keep_their_commas() {
        assert_eq!(
            prefix("mishim:boost=direct-calls,fault-ahead,huge-pages=never"),
            "mishim run --huge-pages=never --boost=direct-calls,fault-ahead -- "
        );
        assert_eq!(
            prefix("MiShim:mimalloc=purge_delay=0,arena_reserve=1G,boost,TZ=a b"),
            "TZ='a b' mishim run --boost --mimalloc=purge_delay=0,arena_reserve=1G -- "
        );
        assert_eq!(prefix(r"system:CONF=thp:always,n:1,B=x\,C=y"), "CONF=thp:always,n:1 B=x,C=y ");
    }

    #[test]
    fn a_label_renames_but_keeps_the_caveat() {
        let allocator = Allocator::parse("mishim:label=mine,MISHIM_ZONE_MODEL=checked").unwrap();
        assert_eq!((&*allocator.name, allocator.caveat()), ("mine", Some(ZONE_MODEL_LABEL)));
    }

    #[test]
    fn refusals_name_the_cause() {
        let refusal = |text| format!("{:#}", Allocator::parse(text).unwrap_err());
        assert!(refusal("jemaloc").contains("did you mean 'jemalloc'"));
        assert!(refusal("mishim:boost,huge-page=never").contains("did you mean 'huge-pages'"));
        assert!(refusal("mishim:A=1,huge-page=never").contains("did you mean 'huge-pages'"));
        assert!(refusal("mishim:huge-pages").contains("needs a value"));
        assert!(refusal("system:huge-pages=never").contains("only mishim"));
        assert!(refusal("/no/such/library.so").contains("No such file"));
    }
}
