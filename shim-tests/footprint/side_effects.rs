//! What the page manager must not do to a program on the way.

use crate::support::{Run, case_window, mishim, program};

#[test]
fn a_thread_that_is_stopped_by_a_signal_holds_up_no_other() {
    for arguments in [&[][..], &["filtered"]] {
        let mut runner = mishim(["run", "--"]);
        runner
            .arg(program("stopped_thread"))
            .args(arguments)
            .envs([case_window()])
            .succeeds()
            .prints("ok");
    }
}

#[test]
#[ignore = "needs to overcommit 100 GiB"]
fn changes_of_advice_leave_the_count_of_mappings_bounded() {
    let outcome =
        mishim(["run", "--"]).arg(program("alternating_ranges")).envs([case_window()]).succeeds();
    let mappings: u32 = outcome.stdout.trim().parse().unwrap();
    assert!(mappings < 8192 + 2 * 1024 + 1000, "{mappings}");
}
