//! Giving every run the same input, even if it comes from a pipe.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex_lite::Regex;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::runner::base::failure::usage;
use crate::runner::base::units::Bytes;
use crate::runner::os::interrupt;

/// A pipe may never end.
const MOST_SAVED_BYTES: u64 = 1 << 30;

/// What has been read from pipes, in files without a name.
#[derive(Default)]
pub struct Inputs(BTreeMap<PathBuf, File>);

impl Inputs {
    /// All of what `--input` names.
    pub fn open(&mut self, path: &Path) -> Result<File> {
        self.reopen(path).with_context(|| format!("--input {}", path.display()))
    }

    fn reopen(&mut self, path: &Path) -> Result<File> {
        if !self.0.contains_key(path) {
            // So that Ctrl-C is heard while a pipe has no writer.
            let source = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
            if !source.metadata()?.file_type().is_fifo() && !source.is_terminal() {
                rustix::io::ioctl_fionbio(&source, false).ok();
                // On macOS, each opening of /dev/stdin has the same offset.
                (&source).rewind().ok();
                return Ok(source);
            }
            self.0.insert(path.into(), save(&source, MOST_SAVED_BYTES)?);
        }
        let mut saved = self.0[path].try_clone()?;
        saved.rewind()?;
        Ok(saved)
    }
}

fn save(source: &File, most_bytes: u64) -> Result<File> {
    let mut saved = tempfile::tempfile()?;
    let mut source = source.take(most_bytes + 1);
    loop {
        let mut watched = [PollFd::new(source.get_ref(), PollFlags::IN)];
        let pause = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
        let is_ready = rustix::event::poll(&mut watched, Some(&pause)).is_ok_and(|count| count > 0);
        interrupt::check()?;
        match is_ready.then(|| io::copy(&mut source, &mut saved)) {
            Some(Ok(_)) if source.limit() > 0 => return Ok(saved),
            Some(Ok(_)) => {
                let most = Bytes(most_bytes);
                return Err(usage(format!("a pipe may give up to {most}; save more to a file")));
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => Err(error)?,
            _ => {}
        }
    }
}

/// A shell's `<(COMMAND)` becomes the path of a pipe that we inherit, which the first run would drain.
pub fn refuse_pipes(text: &str) -> Result<()> {
    let paths = Regex::new(r"(?:/dev|/proc/self)/fd/([3-9]|\d\d+)\b").expect("it is valid");
    for found in paths.captures_iter(text) {
        // SAFETY: this only asks about a descriptor, which need not be open.
        let flags = unsafe { libc::fcntl(found[1].parse().unwrap_or(-1), libc::F_GETFL) };
        let is_pipe = Path::new(&found[0]).metadata().is_ok_and(|it| it.file_type().is_fifo());
        if is_pipe && flags & libc::O_ACCMODE == libc::O_RDONLY {
            return Err(usage(format!(
                "{} is a pipe, which only the first run could read; give it to --input, or save it to a file",
                &found[0]
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_pipe_is_refused() {
        let refusal = save(&File::open("/dev/zero").unwrap(), 4096).unwrap_err();
        assert!(refusal.to_string().contains("up to 4 KiB"), "{refusal}");
    }
}
