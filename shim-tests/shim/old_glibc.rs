//! What differs before glibc 2.34. These pass on any version, and `.ci/glibc` runs them on 2.31.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, case_window, compile, preloaded, program, source};

fn started_at_once(program: &Path) -> Command {
    let mut command = preloaded(program);
    command.env("MISHIM_START_AFTER", "0").envs([case_window()]);
    command
}

#[test]
fn a_first_large_calloc_stays_untouched() {
    started_at_once(&program("first_calloc")).succeeds().prints("ok");
}

#[test]
fn threads_that_arrive_with_a_plugin_leave_nothing_behind() {
    let file = source("support/programs/late_threads.c");
    let plugin = compile(&file, &["-DPLUGIN", "-fPIC", "-shared"]);
    // With libc first, nothing is left for libpthread to define.
    let host = compile(&file, &["-lc"]);
    // glibc allocates for a thread's value of any key past the first 32.
    for keys_taken in ["0", "40"] {
        started_at_once(&host).arg(&plugin).arg(keys_taken).succeeds();
    }
}
