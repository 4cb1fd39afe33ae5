//! When the background thread runs, and what `--stats` says of it.

use crate::support::{Run, case_window, is_root, mishim, program, read_json, scratch};

#[track_caller]
fn check(setting: &str, arguments: &[&str], expected: &str) {
    let folder = scratch();
    let file = folder.path().join("stats.json");
    let mut runner = mishim(["run", "--stats", setting, "--stats-json"]);
    runner.arg(&file).arg(program("background_thread")).args(arguments);
    let outcome = runner.envs([case_window()]).succeeds();
    assert_eq!(outcome.stdout.trim_end(), expected);
    let has_run = expected.starts_with("a thread");
    assert_eq!(read_json(&file)["processes"][0]["background_thread_ran"], has_run);
    let row = if has_run { "the background thread ran" } else { "no background thread ran" };
    assert!(outcome.stderr.contains(row), "{outcome}");
}

#[test]
fn by_default_only_a_program_with_threads_gets_one() {
    check("--background-thread=auto", &[], "no thread, memory stayed");
    let thread = if is_root() { "a thread with a filter" } else { "a thread" };
    check("--background-thread=auto", &["threads"], &format!("{thread}, memory fell"));
}

#[test]
fn on_gives_any_program_one_that_confines_itself() {
    check("--background-thread=on", &[], "a thread with a filter, memory fell");
}

#[test]
fn off_gives_no_program_one() {
    check("--background-thread=off", &["threads"], "no thread, memory stayed");
}

#[test]
#[ignore = "needs ptrace, membarrier, and no seccomp filter"]
fn it_waits_for_the_kernel_to_allow_fences_so_that_no_call_does() {
    let registrant = |setting| {
        let mut runner = mishim(["run", setting, "--"]);
        runner.arg(program("fence_registration")).envs([case_window()]).succeeds().stdout
    };
    assert_eq!(registrant("--background-thread=auto"), "mishim-memory\n");
    assert_eq!(registrant("--background-thread=off"), "program\n");
}
