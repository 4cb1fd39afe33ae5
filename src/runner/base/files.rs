//! Writing files so that a failure never leaves half of one.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

/// Replaces `path` in one step with a file of exactly this mode. A link there is replaced too.
pub fn install(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    replace(path, |out| out.write_all(content), Some(Permissions::from_mode(mode)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A file that the user named for our output. Check it before the work, and write it after.
pub struct OutputFile {
    path: PathBuf,
}

impl OutputFile {
    /// Fails now if writing is sure to fail later.
    pub fn check(path: &Path) -> Result<Self> {
        let check = || {
            let file = Self { path: std::path::absolute(path)? };
            if file.path.is_dir() {
                bail!("it is a folder");
            }
            if !file.is_stream() {
                temporary_beside(&file.target())?;
            }
            Ok(file)
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn write(&self, content: &[u8]) -> Result<()> {
        self.write_with(|out| out.write_all(content))
    }

    pub fn write_with(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = if self.is_stream() {
            let stream = fs::OpenOptions::new().append(true).open(&self.path);
            stream.and_then(|mut stream| write(&mut stream)).map_err(Into::into)
        } else {
            let permissions = fs::metadata(&self.path).ok().map(|old| old.permissions());
            replace(&self.target(), write, permissions)
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A pipe, a device or one of our own descriptors, none of which may be replaced.
    pub fn is_stream(&self) -> bool {
        let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        descriptors.iter().any(|name| self.path.starts_with(name))
            || fs::metadata(&self.path).is_ok_and(|found| !found.is_file())
    }

    fn target(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }
}

fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    permissions: Option<Permissions>,
) -> Result<()> {
    let mut file = temporary_beside(path)?;
    write(file.as_file_mut())?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // Given a plain `tempfile_in`, the error would name a file that the user has never heard of.
    Ok(tempfile::Builder::new()
        .prefix(".mishim-")
        .make_in(folder, |path| fs::File::create_new(path))?)
}

/// Whether `path` is a plain file with exactly this content and mode.
pub fn is_installed(path: &Path, content: &[u8], mode: u32) -> bool {
    let has_mode =
        |found: fs::Metadata| found.is_file() && found.permissions().mode() & 0o777 == mode;
    fs::symlink_metadata(path).is_ok_and(has_mode) && holds(path, content)
}

/// Reads in pieces, since faulting in a buffer for the whole file takes longer than the rest.
fn holds(path: &Path, content: &[u8]) -> bool {
    const PIECE_BYTES: usize = 16 << 10;
    let Ok(mut file) = fs::File::open(path) else { return false };
    let mut buffer = [0; PIECE_BYTES];
    file.metadata().is_ok_and(|found| found.len() == content.len() as u64)
        && content.chunks(PIECE_BYTES).all(|piece| {
            let found = &mut buffer[..piece.len()];
            file.read_exact(found).is_ok() && found == piece
        })
}

/// For a path that comes from another process or from a file, and could name a pipe or a device.
pub fn open_regular(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}
