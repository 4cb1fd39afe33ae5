//! What starts mimalloc. The cases in compat/start/ have the places where that must be safe.

use crate::support::{Run, case_window, mishim, program};

#[test]
fn after_a_long_block_it_takes_many_callocs() {
    let mut run = mishim(["run", "--"]);
    run.arg(program("long_block_first")).envs([case_window()]).succeeds().prints("ok");
}

#[test]
fn forks_put_it_off_in_the_parent_for_up_to_4_mib() {
    let mut run = mishim(["run", "--"]);
    run.arg(program("forks_often")).envs([case_window()]).succeeds().prints("ok");
}
