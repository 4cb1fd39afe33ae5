//! `mishim self-test`.

use crate::support::{Run, mishim};

#[test]
fn every_check_passes_in_every_variant() {
    let outcome = mishim(["self-test"]).succeeds();
    outcome.prints("huge-pages=never\n  contract            ok\n").prints("9 of 9 checks passed");
}

#[test]
fn a_check_fails_without_the_library() {
    mishim(["self-test", "--inside=threads"]).exits_with(125).says("does not reach the library");
}

#[test]
fn a_library_that_falls_back_fails_the_whole_test() {
    // Under this limit the shim leaves the program on the system's heap.
    let mut limited = crate::support::command("sh");
    limited.args(["-c", "ulimit -v 300000; exec \"$0\" self-test", crate::support::RUNNER]);
    let outcome = limited.exits_with(1);
    outcome.prints("FAILED: malloc does not reach the library").prints("0 of 9 checks passed");
}
