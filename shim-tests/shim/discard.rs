//! Discarding the free kernel pages between live blocks damages none of them.
//!
//! support/programs/discard_stress.c explains the options, and fails unless pages were discarded.

use std::process::Command;

use crate::support::{RUNNER, Run, case_window, command, mishim, preloaded, program};

fn survives(settings: &[&str], arguments: &str) {
    let mut runner = mishim(["run"]);
    runner.args(settings).arg("--").arg(program("discard_stress")).args(arguments.split(' '));
    runner.envs([case_window()]).succeeds().prints("ok");
}

#[test]
fn the_program_is_correct_on_glibc() {
    for arguments in ["1 threads cross exit fork mlock trim", "2 threads cross seccomp"] {
        command(program("discard_stress")).args(arguments.split(' ')).succeeds().prints("ok");
    }
}

#[test]
fn in_one_thread() {
    survives(&[], "3");
}

#[test]
fn in_several_threads() {
    survives(&[], "4 threads");
}

#[test]
fn with_frees_from_other_threads() {
    survives(&[], "5 threads cross");
}

#[test]
fn when_threads_exit() {
    survives(&[], "6 threads cross exit");
}

#[test]
fn across_fork() {
    survives(&[], "7 fork");
    survives(&[], "8 threads cross fork");
}

#[test]
fn with_locked_pages() {
    survives(&[], "9 mlock");
}

#[test]
#[ignore = "needs root"]
fn with_all_memory_locked() {
    survives(&[], "10 threads cross mlockall");
}

#[test]
fn while_another_thread_trims() {
    survives(&[], "11 threads cross trim");
}

#[test]
fn under_a_seccomp_filter() {
    survives(&[], "12 threads cross seccomp");
}

#[test]
fn under_an_inherited_filter_that_kills_for_the_call_that_the_runner_does_not_try() {
    let mut filtered = command(program("under_filter"));
    filtered.args([&libc::SYS_process_madvise.to_string(), RUNNER, "run", "--"]);
    filtered.arg(program("discard_stress")).args(["15", "trim"]);
    filtered.envs([case_window()]).succeeds().prints("ok");
}

fn shares_system_calls(discard_calls: &mut Command) {
    let outcome = discard_calls.envs([case_window()]).succeeds();
    let figures = outcome.stdout.split_whitespace().map(|it| it.parse::<u32>().unwrap());
    match Vec::from_iter(figures)[..] {
        // There are some 2,000 runs.
        [mib, calls] => assert!(mib >= 32 && (1..300).contains(&calls), "{outcome}"),
        _ => println!("this kernel cannot"),
    }
}

#[test]
#[ignore = "needs ptrace, and no seccomp filter"]
fn holes_and_gaps_share_system_calls_where_the_kernel_can() {
    for size in ["1000", "6000"] {
        shares_system_calls(mishim(["run", "--"]).arg(program("discard_calls")).arg(size));
    }
}

#[test]
#[ignore = "needs ptrace, and no seccomp filter"]
fn the_helper_threads_own_filter_does_not_pass_for_the_programs() {
    let mut bare = preloaded(program("discard_calls"));
    shares_system_calls(bare.args(["6000", "after-thread"]).env("MISHIM_BACKGROUND_THREAD", "on"));
}

#[test]
fn with_everything_at_once() {
    survives(&["--stats"], "13 threads cross exit fork mlock trim");
}

#[test]
fn with_the_helper_thread() {
    survives(&["--boost"], "14 threads cross fork mlock");
}

#[test]
fn with_the_helper_thread_beside_a_single_one() {
    survives(&["--background-thread=on"], "16 fork");
}
