//! Seccomp filters that the program inherits, and which kill for a call that glibc's malloc does not need.

use std::process::Command;

use libc::c_long;

use crate::support::{RUNNER, Run, case_window, command, mishim, program};

const OPTIONAL: [c_long; 11] = [
    libc::SYS_madvise,
    libc::SYS_clone,
    libc::SYS_mincore,
    libc::SYS_membarrier,
    libc::SYS_close_range,
    libc::SYS_munlock,
    libc::SYS_getrusage,
    libc::SYS_tgkill,
    libc::SYS_prctl,
    libc::SYS_getcpu,
    libc::SYS_process_vm_readv,
];

fn listed(calls: &[c_long]) -> String {
    Vec::from_iter(calls.iter().map(c_long::to_string)).join(",")
}

/// The MiB that were on huge pages, and those that stayed resident.
fn figures(command: &mut Command) -> [u32; 2] {
    let outcome = command.arg(program("uses_every_feature")).envs([case_window()]).succeeds();
    let mut words = outcome.stdout.split_whitespace();
    [(); 2].map(|()| words.next().unwrap().parse().unwrap())
}

fn run_under(calls: &[c_long], setting: &str) -> [u32; 2] {
    figures(command(program("under_filter")).args([&listed(calls), RUNNER, "run", setting, "--"]))
}

#[test]
fn the_runner_finds_out_what_its_filter_forbids() {
    for setting in ["--boost=off", "--boost"] {
        assert!(run_under(&OPTIONAL, setting)[1] < 32, "{setting}");
    }
    for calls in [&OPTIONAL[..1], &OPTIONAL[1..2], &OPTIONAL[2..]] {
        assert!(run_under(calls, "--boost")[1] < 32, "{calls:?}");
    }
}

#[test]
#[ignore = "needs transparent huge pages"]
fn what_the_filter_allows_is_still_used() {
    assert!(run_under(&OPTIONAL[1..], "--boost=off")[0] >= 64);
}

#[test]
fn a_filter_that_comes_after_the_runner_is_taken_to_forbid_all_that_is_optional() {
    let mut runner = mishim(["run", "--boost", "--"]);
    assert!(figures(runner.arg(program("under_filter")).arg(listed(&OPTIONAL)))[1] < 32);
}
