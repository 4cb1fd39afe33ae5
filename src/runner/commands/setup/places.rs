//! The usual folders for what setup writes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Every user can read it, and neither ProtectHome nor PrivateTmp hides it from a service.
pub const SHARED_LIBRARY_FOLDER: &str = "/usr/local/lib/mishim";

/// Where the library lasts: unlike a cache, nothing cleans it, and its name outlives an upgrade.
pub fn library_folder(named: Option<&Path>) -> Result<PathBuf> {
    match named {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None if is_root() && variable("XDG_DATA_HOME").is_none() => {
            Ok(SHARED_LIBRARY_FOLDER.into())
        }
        None => Ok(data()?.join("mishim")),
    }
}

pub fn programs() -> Result<PathBuf> {
    if is_root() { Ok("/usr/local/bin".into()) } else { in_home(".local/bin") }
}

pub fn units(is_users: bool) -> Result<PathBuf> {
    if is_users {
        Ok(configuration()?.join("systemd/user"))
    } else {
        Ok("/etc/systemd/system".into())
    }
}

pub fn exports() -> Result<PathBuf> {
    Ok(configuration()?.join("mishim/exports.sh"))
}

pub fn configuration() -> Result<PathBuf> {
    variable("XDG_CONFIG_HOME").map_or_else(|| in_home(".config"), Ok)
}

pub fn data() -> Result<PathBuf> {
    variable("XDG_DATA_HOME").map_or_else(|| in_home(".local/share"), Ok)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn in_home(folder: &str) -> Result<PathBuf> {
    Ok(variable("HOME").context("HOME is not set; name places with -o and --lib-dir")?.join(folder))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
