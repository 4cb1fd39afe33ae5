//! Files that setup may replace or remove: those that it wrote and nobody has changed since.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::runner::base::failure::usage;
use crate::runner::base::files;
use crate::runner::binary::Source;
use crate::runner::preload::cache;

/// Starts the line that marks a file as ours. `#` begins a comment in all four formats.
const MARK: &str = "# Written by mishim setup (format 1, checksum ";
const SYSTEM_PRELOAD_FILE: &str = "ld.so.preload";
/// Far above anything that a command line can make us write.
const MAX_BYTES: u64 = 4 << 20;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Ours,
    Edited,
    Foreign,
}

pub struct OwnedFile {
    path: PathBuf,
}

impl OwnedFile {
    /// Fails if something that is not ours is there.
    pub fn claim(path: &Path) -> Result<Self> {
        if path.file_name().is_none_or(|name| name == SYSTEM_PRELOAD_FILE) {
            return Err(usage(format!("{} is not a file that setup will write", path.display())));
        }
        let file = Self { path: std::path::absolute(path)? };
        file.check()?;
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, text: &str, mode: u32) -> Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        cache::create_readable(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        self.check()?;
        files::install(&self.path, stamped(text).as_bytes(), mode)
    }

    /// Whether there was a file to remove.
    pub fn remove(&self) -> Result<bool> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            removed => removed.with_context(|| format!("cannot remove {}", self.path.display()))?,
        }
        let folder =
            self.path.parent().filter(|folder| folder.to_string_lossy().ends_with(".service.d"));
        // This fails, as it should, while other drop-ins remain.
        let _ = folder.map(fs::remove_dir);
        Ok(true)
    }

    fn check(&self) -> Result<()> {
        let shown = self.path.display();
        let found = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            found => found.with_context(|| format!("cannot look at {shown}"))?,
        };
        ensure!(
            found.is_file(),
            "{shown} is not a plain file, so it stays as it is; name another with -o"
        );
        match origin(&self.path) {
            Origin::Ours => Ok(()),
            Origin::Edited => bail!(
                "{shown} has been edited since setup wrote it, so it stays as it is; remove it yourself"
            ),
            Origin::Foreign => bail!(
                "{shown} was not written by setup, so it stays as it is; name another file with -o"
            ),
        }
    }
}

/// `text` with the mark at its top, or below its `#!` line.
pub fn stamped(text: &str) -> String {
    let first_line = text.split_inclusive('\n').next().filter(|line| line.starts_with("#!"));
    let (first_line, rest) = text.split_at(first_line.map_or(0, str::len));
    let checksum = &blake3::hash(text.as_bytes()).to_hex()[..8];
    format!("{first_line}{MARK}{checksum}); --undo removes it.\n{rest}")
}

pub fn text_of(path: &Path) -> String {
    let content = Source::open(path).ok().and_then(|file| file.read_up_to(0, MAX_BYTES).ok());
    String::from_utf8_lossy(content.as_deref().unwrap_or_default()).into_owned()
}

pub fn origin(path: &Path) -> Origin {
    let text = text_of(path);
    let as_written = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    [origin_of_text(&text), origin_of_text(&as_written)]
        .into_iter()
        .min()
        .unwrap_or(Origin::Foreign)
}

fn origin_of_text(text: &str) -> Origin {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let Some(mark) = lines.iter().take(2).position(|line| line.starts_with(MARK)) else {
        return Origin::Foreign;
    };
    lines.remove(mark);
    if stamped(&lines.concat()) == text { Origin::Ours } else { Origin::Edited }
}
