//! Pieces of a file that may be huge, cut short or not what it claims.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::runner::base::units::Bytes;

/// No table that we read is larger in a real program.
const MAX_TABLE_BYTES: u64 = 256 << 20;

pub struct Source {
    file: File,
    len: u64,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a named pipe would otherwise wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Self { file, len: found.len() })
    }

    /// Fails unless the file holds all of a part, which `what` names for the user.
    pub fn check_holds(&self, offset: u64, size: u64, what: &str) -> Result<()> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.len),
            "it is truncated or damaged: it ends after {}, before the end of its {what}",
            Bytes(self.len)
        );
        Ok(())
    }

    pub fn read(&self, offset: u64, size: u64, what: &str) -> Result<Vec<u8>> {
        self.check_holds(offset, size, what)?;
        ensure!(size <= MAX_TABLE_BYTES, "its {what} is larger than {}", Bytes(MAX_TABLE_BYTES));
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Like [`Self::read`], but stops at the end of the file.
    pub fn read_up_to(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.read(offset.min(self.len), size.min(self.len.saturating_sub(offset)), "data")
    }

    /// Copies one of `object`'s structures out of the file.
    pub fn get<T: object::Pod>(&self, offset: u64, what: &str) -> Result<T> {
        Ok(self.table(offset, 1, what)?[0])
    }

    pub fn table<T: object::Pod>(&self, offset: u64, count: u64, what: &str) -> Result<Vec<T>> {
        let bytes = self.read(offset, count.saturating_mul(size_of::<T>() as u64), what)?;
        let entries = object::pod::slice_from_all_bytes(&bytes);
        Ok(entries.expect("object's structures need no alignment").to_vec())
    }
}
