//! Shortcuts for tight loops, and what must hold in spite of them.

use crate::support::{Run, case_window, mishim, program};

fn check(scenario: &str) {
    let (variable, window) = case_window();
    let mut run = mishim(["run", "--start-after=0", "--"]);
    run.env(variable, window).arg(program("fast_paths")).arg(scenario).succeeds().prints("ok");
}

#[test]
fn a_freed_block_is_the_next_of_its_size() {
    check("freed_block_is_next");
}

#[test]
fn calloc_clears_a_used_block_among_untouched_ones() {
    check("calloc_after_a_block_of_a_new_page");
}

#[test]
fn a_loop_that_reuses_one_block_still_returns_memory() {
    check("loop_after_frees");
}

#[test]
fn such_a_loop_returns_what_another_thread_has_freed() {
    check("loop_after_frees_by_another");
}

#[test]
fn a_span_that_grows_by_bytes_is_seldom_resized() {
    check("growth_by_bytes");
}

#[test]
#[ignore = "needs two CPUs"]
fn threads_that_keep_meeting_over_long_blocks_part() {
    check("long_blocks_in_threads");
}

#[test]
#[ignore = "needs ptrace, no seccomp filter and transparent huge pages on request"]
fn a_loop_over_barely_used_huge_blocks_samples_little() {
    let outcome = mishim(["run", "--"]).arg(program("sampling_calls")).succeeds();
    assert_eq!(outcome.stdout, "2");
}
