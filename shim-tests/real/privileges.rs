//! A process of root's that drops its privileges and then executes another program.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Mode, maps_mimalloc};
use crate::support::{Run, command, mishim, scratch};

const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
const SHOW_MAPS: [&str; 2] = ["cat", "/proc/self/maps"];

#[test]
#[ignore = "needs root"]
fn the_next_program_still_gets_the_shim() {
    for way in Mode::ALL {
        let folder = scratch();
        let mut runner = command(way.prefix()[0]);
        runner.args(&way.prefix()[1..]).args(AS_NOBODY).args(SHOW_MAPS).current_dir(&folder);
        runner.env_remove("XDG_CACHE_HOME").env("MISHIM_START_AFTER", "0");
        let outcome = runner.succeeds();
        assert!(maps_mimalloc(&outcome.stdout) && !outcome.stderr.contains("ld.so"), "{outcome}");
        way.check_counted(folder.path(), "cat /proc/self/maps", 2);
    }
}

#[test]
#[ignore = "needs root"]
fn a_cache_that_other_users_cannot_read_is_pointed_out() {
    let cache = scratch();
    set_permissions(&cache, Permissions::from_mode(0o700)).unwrap();
    let mut runner = mishim(["run", "--"]);
    runner.args(AS_NOBODY).args(SHOW_MAPS).env("MISHIM_CACHE_DIR", cache.path());
    runner.succeeds().says("MISHIM_CACHE_DIR");
}
