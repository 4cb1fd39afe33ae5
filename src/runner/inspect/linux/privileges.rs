//! Programs that gain privileges, for which the loader ignores a preload.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::StatVfsMountFlags;
use rustix::process::{getgid, getuid};

use crate::runner::inspect::{Finding, Severity};

pub fn finding(executable: &Path) -> Option<Finding> {
    let file = executable.metadata().ok()?;
    let can_change_ids = || !rustix::thread::no_new_privs().unwrap_or(false);
    // Each with whether it gives this user anything that they lack.
    let kinds = [
        (file.mode() & 0o4000 != 0)
            .then(|| ("setuid", "is setuid", file.uid() != getuid().as_raw() && can_change_ids())),
        (file.mode() & 0o2010 == 0o2010)
            .then(|| ("setgid", "is setgid", file.gid() != getgid().as_raw() && can_change_ids())),
        grants_capabilities(executable)
            .then(|| ("capabilities", "has file capabilities", !getuid().is_root())),
    ];
    let (id, state, applies) = kinds.into_iter().flatten().max_by_key(|kind| kind.2)?;
    if rustix::fs::statvfs(executable).ok()?.f_flag.contains(StatVfsMountFlags::NOSUID) {
        return None;
    }
    let cause =
        format!("{} {state}, so the loader ignores LD_PRELOAD", executable.file_name()?.display());
    let advice = "run it with those privileges already held, or use a copy without them";
    Some(if applies {
        Severity::NoEffect.finding(id, cause, advice)
    } else {
        Severity::Warning.finding(
            id,
            cause + " whenever that raises privileges; here it does not",
            advice,
        )
    })
}

fn grants_capabilities(executable: &Path) -> bool {
    // The kernel's vfs_cap_data: flags, then permitted and inheritable words in turn.
    let mut data = [0u8; 24];
    let is_effective = |data: &[u8]| data[0] & 1 == 1;
    rustix::fs::getxattr(executable, "security.capability", &mut data).is_ok()
        && (is_effective(&data) || data[4..8] != [0; 4] || data[12..16] != [0; 4])
}
