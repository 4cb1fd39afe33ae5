//! Reading /proc.

use std::path::PathBuf;
use std::{fs, io};

use procfs_core::FromRead;

/// Every process that we can see.
pub fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// None if the process has ended, or is closed to us.
pub fn read<T: FromRead>(pid: u32, file: &str) -> Option<T> {
    parse(&fs::read(format!("/proc/{pid}/{file}")).ok()?)
}

/// Names and paths in these files may be any bytes.
pub fn parse<T: FromRead>(content: &[u8]) -> Option<T> {
    T::from_read(String::from_utf8_lossy(content).as_bytes()).ok()
}

/// A file about a process's memory, and the folder that it came from. A main thread that has exited
/// shows no memory although the process lives on, so that may be another thread's.
pub fn memory_file(pid: u32, file: &str) -> io::Result<(PathBuf, Vec<u8>)> {
    let own = PathBuf::from(format!("/proc/{pid}"));
    let threads = fs::read_dir(own.join("task"))?.flatten().map(|thread| thread.path());
    for folder in std::iter::once(own).chain(threads) {
        match fs::read(folder.join(file)) {
            Ok(content) if !content.is_empty() => return Ok((folder, content)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

/// The memory map of a process that the user named.
pub fn maps_for_user(pid: u32) -> anyhow::Result<(PathBuf, String)> {
    match memory_file(pid, "maps") {
        Ok((folder, maps)) => Ok((folder, String::from_utf8_lossy(&maps).into_owned())),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            anyhow::bail!("this user may not look into process {pid}; try again with sudo")
        }
        Err(_) => anyhow::bail!("there is no process {pid}, or it has exited"),
    }
}
