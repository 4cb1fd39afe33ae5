//! Snapshots of one run: finding them, and following each site through them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::base::output;
use crate::runner::profile::recording::callers::{self, Key};
use crate::runner::profile::recording::{Figures, Metric, Profile, file};

/// A [`Key`] that outlives its profile, so that only one snapshot is in memory at a time.
type OwnedKey = (String, String, u32, Option<String>);

fn owned((call, named): &Key) -> OwnedKey {
    (call.name.into(), call.file.into(), call.line, named.map(Into::into))
}

pub struct Series {
    pub times_ns: Vec<u64>,
    snapshots: Vec<HashMap<OwnedKey, Figures>>,
}

impl Series {
    /// None unless some of `others` were taken between the two.
    pub fn between(
        base: &Profile,
        others: impl Iterator<Item = Profile>,
        latest: &Profile,
    ) -> Option<Self> {
        let by_line = |profile: &Profile| {
            let callers = callers::gather_lines(&profile.code, profile.sites());
            let figures = callers.iter().map(|it| (owned(&(it.call, it.identity.1)), it.figures));
            (profile.duration_ns, figures.collect())
        };
        let is_between = |other: &Profile| {
            other.started_unix_ns == base.started_unix_ns
                && other.duration_ns > base.duration_ns
                && other.duration_ns < latest.duration_ns
        };
        let mut all: BTreeMap<_, _> = others.filter(is_between).map(|it| by_line(&it)).collect();
        (!all.is_empty()).then(|| {
            all.extend([base, latest].map(by_line));
            let (times_ns, snapshots) = all.into_iter().unzip();
            Self { times_ns, snapshots }
        })
    }

    pub fn values(&self, key: &Key, metric: Metric) -> Vec<f64> {
        let key = owned(key);
        let value = |sites: &HashMap<_, _>| sites.get(&key).map_or(0.0, |it| metric.of(it).value);
        self.snapshots.iter().map(value).collect()
    }
}

/// The last snapshot, if the program then exited and freed most of what it held, as Python does.
pub fn before_exit(
    base: &Profile,
    others: impl Iterator<Item = Profile>,
    end: &Profile,
) -> Option<Profile> {
    let follows = |it: &Profile| it.is_of_the_run_of(end) && it.duration_ns > base.duration_ns;
    let others = (!end.is_running()).then_some(others)?;
    let mut last = others.filter(follows).max_by_key(|it| it.duration_ns)?;
    let note = "the program freed most of its memory as it ended, so this is its last snapshot; \
                --metric live shows the end.";
    last.notes.push(note.into());
    (end.total().live.bytes < last.total().live.bytes / 2.0).then_some(last)
}

/// The last of these snapshots, and the earlier ones of its run in order. A pattern in a shell can
/// also match those of earlier runs.
pub fn latest_run(paths: &[PathBuf]) -> Result<(PathBuf, Vec<PathBuf>)> {
    let mut taken = BTreeMap::new();
    for path in paths {
        let profile = file::load(path)?;
        taken.insert((profile.started_unix_ns, profile.duration_ns), path.clone());
    }
    let run = taken.keys().next_back().map_or(0, |&(started, _)| started);
    let mut ours: Vec<_> = taken.split_off(&(run, 0)).into_values().collect();
    let Some(latest) = ours.pop().filter(|_| !ours.is_empty()) else {
        return Err(usage(
            "several files must be snapshots of one run; compare two runs with --base",
        ));
    };
    if !taken.is_empty() {
        output::warn(format!("left out {} of the files, which are of earlier runs", taken.len()));
    }
    Ok((latest, ours))
}

/// The files beside `path` whose names differ from its own only in their last number.
pub fn numbered_like(path: &Path) -> Vec<PathBuf> {
    let without_number = |path: &Path| {
        let name = path.file_name()?.to_string_lossy().into_owned();
        // The extension may have a digit of its own.
        let mut parts: Vec<_> = name.split('.').collect();
        let is_number =
            |part: &&str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
        if let Some(at) = parts.iter().rposition(is_number) {
            parts[at] = "#";
            return Some(parts.join("."));
        }
        let (before, after) = name.split_at(name.rfind(|it: char| it.is_ascii_digit())? + 1);
        Some(format!("{}#{after}", before.trim_end_matches(|it: char| it.is_ascii_digit())))
    };
    let Some(pattern) = without_number(path) else { return Vec::new() };
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| without_number(path).as_ref() == Some(&pattern) && path.is_file()).collect()
}
