//! The folder of plans, and of the shim's requests for more.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use super::{Library, planner};
use crate::protocol::plan::{Draft, PLAN_SUFFIX, Plan, WANTED_SUFFIX, hexadecimal};
use crate::runner::base::files;
use crate::runner::binary::Source;

const MODE: u32 = 0o644;

pub struct Store<'a> {
    pub folder: &'a Path,
}

impl Store<'_> {
    /// Plans what the shim has asked for, and those of `libraries` that have no sound plan.
    pub fn update(&self, libraries: &[Library]) -> Result<()> {
        for entry in fs::read_dir(self.folder)? {
            let link = entry?.path();
            if link.as_os_str().as_bytes().ends_with(WANTED_SUFFIX.as_bytes()) {
                // Even a sound plan is made again: the shim may have found it stale.
                Library::open(&link).map_or(Ok(()), |library| self.plan(&library, |_, _| false))?;
                // Another runner may have been quicker.
                let _ = fs::remove_file(&link);
            }
        }
        libraries.iter().try_for_each(|library| self.plan(library, is_sound))
    }

    fn plan(&self, library: &Library, keep: fn(&Path, &[u8]) -> bool) -> Result<()> {
        let Some(build_id) = &library.binary.build_id else { return Ok(()) };
        let name: String = hexadecimal(build_id).map(char::from).collect();
        let path = self.folder.join(name + PLAN_SUFFIX);
        if keep(&path, build_id) {
            return Ok(());
        }
        // An empty plan keeps the shim from asking again for a library that cannot be planned.
        let plan = planner::plan(&library.binary, build_id)
            .unwrap_or_else(|_| Draft::default().encode(build_id));
        files::install(&path, &plan, MODE)
    }
}

fn is_sound(path: &Path, build_id: &[u8]) -> bool {
    let owners = [0, rustix::process::geteuid().as_raw()];
    let is_trusted = fs::symlink_metadata(path)
        .is_ok_and(|found| found.mode() & 0o777 == MODE && owners.contains(&found.uid()));
    let content = || Source::open(path).ok()?.read_up_to(0, u64::MAX).ok();
    is_trusted && content().is_some_and(|file| Plan::read(&file, build_id).is_some())
}
