//! The folder for files that the runner makes and programs then load. No other user can write it.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail, ensure};

use super::loader::preload_obstacle;

/// Names a folder to try before the usual ones.
const VARIABLE: &str = "MISHIM_CACHE_DIR";

/// Calls `fill` on the subfolder `name` of each possible cache until it succeeds.
pub fn with_folder<T>(name: &str, mut fill: impl FnMut(&Path) -> Result<T>) -> Result<T> {
    let mut reasons = String::new();
    for root in candidates() {
        match open(&root.join(name)).and_then(|folder| fill(&folder)) {
            Ok(filled) => return Ok(filled),
            Err(error) => reasons += &format!("\n  {}: {error:#}", root.display()),
        }
    }
    bail!("no cache folder is usable; set {VARIABLE} to one that is{reasons}")
}

fn candidates() -> Vec<PathBuf> {
    let named =
        |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let user = rustix::process::geteuid();
    let own = format!("mishim-{}", user.as_raw());
    let candidates = [
        env::var_os(VARIABLE).and_then(|path| std::path::absolute(path).ok()),
        named("XDG_CACHE_HOME").map(|cache| cache.join("mishim")),
        // Root's programs often drop privileges, and could not then read root's home.
        user.is_root().then(|| "/var/cache/mishim".into()),
        named("HOME").map(|home| home.join(".cache/mishim")),
        named("XDG_RUNTIME_DIR").map(|runtime| runtime.join("mishim")),
        named("TMPDIR").map(|temporary| temporary.join(&own)),
        Some(Path::new("/var/tmp").join(&own)),
        Some(Path::new("/tmp").join(&own)),
    ];
    candidates.into_iter().flatten().collect()
}

fn open(folder: &Path) -> Result<PathBuf> {
    let check_loadable = |folder: &Path| preload_obstacle(folder).map_or(Ok(()), |why| bail!(why));
    check_loadable(folder)?;
    if let Some(existing) = folder.ancestors().find_map(|folder| folder.canonicalize().ok()) {
        check_private(&existing)?;
    }
    create_readable(folder)?;
    let folder = folder.canonicalize()?;
    check_loadable(&folder)?;
    check_private(&folder)?;
    ensure!(fs::metadata(&folder)?.mode() & 0o022 == 0, "other users can write to it");
    Ok(folder)
}

/// Creates a folder and its parents so that every user can read them, whatever the umask.
pub fn create_readable(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    if let Some(parent) = folder.parent() {
        create_readable(parent)?;
    }
    match DirBuilder::new().mode(0o755).create(folder) {
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(0o755)),
        Err(_) if folder.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Fails if another user could swap something on the way to a canonical path.
fn check_private(path: &Path) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    // The root folder is left out: in a user namespace its owner has no name.
    for step in path.ancestors().filter(|step| step.parent().is_some()) {
        let found = fs::metadata(step)?;
        let sticky = found.mode() & 0o1000 != 0;
        // Where each user has a group of their own, folders are commonly writable by it.
        let others = if found.gid() == group && group == user { 0o002 } else { 0o022 };
        ensure!([0, user].contains(&found.uid()), "{} belongs to another user", step.display());
        ensure!(
            sticky || found.mode() & others == 0,
            "other users can write to {}",
            step.display()
        );
    }
    Ok(())
}
