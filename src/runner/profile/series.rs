//! The numbered snapshots of `profile --every` and `--at-memory`.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::recording::{Profile, file};
use crate::runner::base::failure::usage;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;

pub struct Series {
    latest: PathBuf,
    keep: usize,
    /// It goes on from an earlier run's, whose last snapshots may be all that is left of a crash.
    last_number: u64,
    saved: VecDeque<PathBuf>,
    is_failing: bool,
}

impl Series {
    /// `keep` is at least two.
    pub fn new(latest: &Path, keep: usize) -> Result<Self> {
        if OutputFile::check(latest)?.is_stream() {
            return Err(usage(format!(
                "snapshots need a file, and {} is not one",
                latest.display()
            )));
        }
        let latest = std::path::absolute(latest)?;
        let siblings = latest.parent().and_then(|folder| fs::read_dir(folder).ok());
        let numbers = siblings.into_iter().flatten().flatten();
        let last_number =
            numbers.filter_map(|it| number_of(&latest, &it.path())).max().unwrap_or(0);
        let saved = VecDeque::new();
        Ok(Self { latest, keep, last_number, saved, is_failing: false })
    }

    /// Returns the numbered file. A failure, such as a full disk, does not end the run.
    pub fn save(&mut self, profile: &Profile) -> Option<&Path> {
        let result = (!profile.processes.is_empty()).then(|| self.write(profile))?;
        if let (Err(error), false) = (&result, self.is_failing) {
            output::warn(format!("{error:#}; the next snapshot will be tried all the same"));
        }
        self.is_failing = result.is_err();
        result.ok().and(self.saved.back()).map(PathBuf::as_path)
    }

    fn write(&mut self, profile: &Profile) -> Result<()> {
        let content = file::encode(&serde_json::to_vec(profile)?)?;
        OutputFile::check(&self.latest)?.write(&content)?;
        let path = numbered(&self.latest, self.last_number + 1);
        OutputFile::check(&path)?.write(&content)?;
        self.last_number += 1;
        self.saved.push_back(path);
        // The first one stays, as the base for the whole run.
        if self.saved.len() > self.keep {
            self.saved.remove(1).map(fs::remove_file);
        }
        Ok(())
    }
}

/// `app.profile` gives `app.0001.profile`.
fn numbered(latest: &Path, number: u64) -> PathBuf {
    let mut ending = OsString::from(format!("{number:04}"));
    ending.extend(latest.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
    latest.with_extension(ending)
}

fn number_of(latest: &Path, path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_string_lossy();
    let mut numbers = name.split('.').filter_map(|part| part.parse::<u32>().ok().map(u64::from));
    numbers.find(|&number| numbered(latest, number) == path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_comes_before_the_extension() {
        for (latest, seventh) in [("a/x.2.profile", "a/x.2.0007.profile"), ("p", "p.0007")] {
            let (latest, seventh) = (Path::new(latest), Path::new(seventh));
            assert_eq!(numbered(latest, 7), seventh);
            assert_eq!([seventh, latest].map(|it| number_of(latest, it)), [Some(7), None]);
        }
    }
}
