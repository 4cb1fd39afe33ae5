//! SIGKILL to the runner ends all that it started.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::Fixture;
use crate::support::{mishim, postgres::eventually};

/// Leaves a grandchild and a daemon that ignore SIGTERM.
const SPAWN: &str = "trap '' TERM; sh -c 'sleep 100 & echo $! >> pids; wait' & echo $! >> pids
    (setsid sleep 100 & echo $! >> pids); echo $$ >> pids";

/// Kills the runner alone and then its whole group, each once `processes` have been noted.
fn assert_all_end(arguments: &[&str], processes: usize) {
    for kill in [kill_process, kill_process_group] {
        let fixture = Fixture::new();
        let mut command = mishim(arguments);
        command.current_dir(&fixture.0).process_group(0).stdout(Stdio::null());
        let mut runner = command.spawn().unwrap();
        let started = eventually(|| fixture.read("pids").lines().count() >= processes);
        kill(Pid::from_child(&runner), Signal::KILL).unwrap();
        runner.wait().unwrap();
        assert!(started, "{arguments:?}");
        // The last of them to be reaped may be left to init.
        let is_running = |pid: &str| {
            let stat = std::fs::read_to_string(Path::new("/proc").join(pid).join("stat"));
            stat.is_ok_and(|stat| !stat.contains(") Z "))
        };
        assert!(eventually(|| !fixture.read("pids").lines().any(is_running)), "{arguments:?}");
    }
}

#[test]
fn a_command_and_its_descendants() {
    for name in ["compare", "tune"] {
        assert_all_end(&[name, &format!("{SPAWN}; wait")], 4);
    }
}

#[test]
fn a_server_while_it_starts_serves_or_idles() {
    let (server, load) = (format!("{SPAWN}; touch up"), "echo $$ >> pids; exec sleep 100");
    for name in ["compare", "tune"] {
        assert_all_end(&[name, "--server", SPAWN, "--ready", "false", "true"], 4);
        assert_all_end(&[name, "--server", &server, "--ready", "test -e up", load], 5);
    }
    // The third server is the first that is timed, and so the first that idles.
    let server = "echo $$ >> pids; trap 'rm up; exit' TERM; touch up; while sleep 0.05; do :; done";
    let options = ["compare", "-a", "mishim", "--server-idle", "100", "--ready", "test -e up"];
    assert_all_end(&[&options[..], &["--server", server, "echo $$ >> pids"]].concat(), 6);
}

#[test]
fn a_hook_and_what_an_earlier_one_left() {
    assert_all_end(
        &["compare", "--setup", SPAWN, "--prepare", &format!("{SPAWN}; wait"), "true"],
        8,
    );
}

#[test]
fn a_command_that_keeps_starting_daemons() {
    assert_all_end(&["compare", "while :; do (setsid sleep 100 & echo $! >> pids); done"], 30);
}

/// The command's parent ends it, so a kill of all that is called mishim must spare that one.
#[test]
fn the_parent_of_a_command_does_not_share_the_runners_name() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 -a mishim", &["cat /proc/$PPID/comm /proc/$PPID/cmdline > parent"]);
    let parent = fixture.read("parent");
    assert!(parent.contains("stopwatch") && !parent.contains("mishim"), "{parent}");
}
