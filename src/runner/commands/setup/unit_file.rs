//! The little that setup needs from a service's own files. It works without a running systemd.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::owned_file::{self, Origin};
use super::places;
use crate::runner::base::failure::usage;
use crate::runner::base::output::printable;

const SUFFIX: &str = ".service";
const OTHER_TYPES: [&str; 10] =
    ["socket", "timer", "target", "path", "mount", "automount", "swap", "slice", "scope", "device"];

/// A valid name such as `nginx.service` or `postgresql@15-main.service`.
#[derive(Clone)]
pub struct UnitName(String);

impl UnitName {
    pub fn parse(text: &str) -> Result<Self> {
        let stem = text.trim().strip_suffix(SUFFIX).unwrap_or(text.trim());
        let is_valid = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
        if stem.is_empty()
            || stem.starts_with(['.', '@'])
            || stem.len() > 240
            || !stem.chars().all(is_valid)
        {
            return Err(usage(format!("'{}' is not the name of a systemd unit", printable(text))));
        }
        if text.rsplit_once('.').is_some_and(|(_, kind)| OTHER_TYPES.contains(&kind)) {
            return Err(usage(format!(
                "{text} is not a service; name the service that runs the program"
            )));
        }
        Ok(Self(format!("{stem}{SUFFIX}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn instance(&self) -> Option<&str> {
        self.0.split_once('@')?.1.strip_suffix(SUFFIX).filter(|instance| !instance.is_empty())
    }

    /// Its own name, and then its template's.
    fn file_names(&self) -> Vec<String> {
        let template = self.0.split_once('@').map(|(prefix, _)| format!("{prefix}@{SUFFIX}"));
        [self.0.clone()].into_iter().chain(template).collect()
    }
}

/// What a service's files say, apart from those that setup wrote.
#[derive(Default)]
pub struct Service {
    /// The last `ExecStart=` as it is written.
    pub start_line: Option<String>,
    /// Each value, with its `%` specifiers still in it, and the drop-in that sets it.
    pub environment: BTreeMap<String, (String, Option<PathBuf>)>,
    /// Whether it has a `SystemCallFilter=`, of either kind.
    pub has_filter: bool,
}

impl Service {
    /// None if the unit is not installed.
    pub fn read(name: &UnitName, for_user: bool) -> Option<Self> {
        let folders = search_path(for_user);
        let places = |suffix: &str| -> Vec<PathBuf> {
            let names = name.file_names().into_iter().map(|name| name + suffix);
            names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name))).collect()
        };
        let mut service = Self::default();
        service.take_in(&places("").into_iter().find(|file| file.is_file())?, false);
        // Drop-ins apply in the order of their names, and the first of each name hides the rest.
        let mut drop_ins = BTreeMap::new();
        for entry in places(".d").iter().flat_map(fs::read_dir).flatten().flatten() {
            drop_ins.entry(entry.file_name()).or_insert(entry.path());
        }
        drop_ins.retain(|_, file| {
            file.extension() == Some("conf".as_ref()) && owned_file::origin(file) == Origin::Foreign
        });
        drop_ins.values().for_each(|file| service.take_in(file, true));
        Some(service)
    }

    /// The command that starts it, as far as it can be known without systemd.
    pub fn command(&self, name: &UnitName) -> Vec<OsString> {
        let line = self.start_line.as_deref().unwrap_or_default();
        let program = line.trim_start_matches(['@', '-', ':', '+', '!', '|']);
        let words = shell_words::split(program).unwrap_or_default();
        words
            .iter()
            .map(|word| word.replace("%i", name.instance().unwrap_or_default()).into())
            .collect()
    }

    fn take_in(&mut self, file: &Path, is_drop_in: bool) {
        let text = fs::read_to_string(file).unwrap_or_default();
        for (key, value) in service_entries(&text) {
            match key.as_str() {
                "ExecStart" => self.start_line = Some(value).filter(|line| !line.is_empty()),
                "SystemCallFilter" => self.has_filter = !value.is_empty(),
                "Environment" if value.is_empty() => self.environment.clear(),
                "Environment" => {
                    let words = shell_words::split(&value).unwrap_or_default();
                    for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
                        let source = is_drop_in.then(|| file.to_owned());
                        self.environment.insert(name.into(), (value.into(), source));
                    }
                }
                _ => {}
            }
        }
    }
}

/// The keys and values under `[Service]`, with continued lines joined.
fn service_entries(text: &str) -> Vec<(String, String)> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.starts_with(['#', ';'])).collect();
    let mut in_service = false;
    let entry = |line: &str| {
        if line.starts_with('[') {
            in_service = line == "[Service]";
        }
        let (key, value) = line.split_once('=').filter(|_| in_service)?;
        Some((key.trim().to_owned(), value.trim().to_owned()))
    };
    lines.join("\n").replace("\\\n", " ").lines().filter_map(entry).collect()
}

fn search_path(for_user: bool) -> Vec<PathBuf> {
    let named = std::env::var_os("SYSTEMD_UNIT_PATH").unwrap_or_default();
    let mut folders: Vec<_> =
        std::env::split_paths(&named).filter(|folder| folder.is_absolute()).collect();
    let roots = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map(PathBuf::from);
    let own = [places::configuration(), places::data()].into_iter().flatten().filter(|_| for_user);
    let kind = if for_user { "systemd/user" } else { "systemd/system" };
    folders.extend(own.chain(roots).map(|root| root.join(kind)));
    folders
}
