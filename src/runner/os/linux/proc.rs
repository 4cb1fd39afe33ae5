//! Reading /proc.

use std::fs;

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
