//! C++'s operators lead straight to the shim, unless something has replaced one of them.

use std::process::Command;

use crate::support::{Run, compile, library, preloaded, source};

fn build(flags: &[&str]) -> std::path::PathBuf {
    compile(&source("support/programs/whose_operators.cpp"), flags)
}

#[track_caller]
fn assert_served_by(command: &mut Command, library: &str) {
    let outcome = command.succeeds();
    let count = outcome.stdout.lines().filter(|file| file.contains(library)).count();
    assert_eq!(count, 3, "{outcome}");
}

#[test]
fn the_runtimes_operators_are_redirected() {
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        assert_served_by(&mut preloaded(build(&[binding])), "libmishim");
    }
}

#[test]
fn none_is_redirected_if_one_is_replaced() {
    assert_served_by(&mut preloaded(build(&["-DREPLACES"])), "libstdc++");
    let replacer = build(&["-DREPLACES", "-shared", "-fPIC"]);
    let preloads = format!("{} {}", library().display(), replacer.display());
    assert_served_by(preloaded(build(&[])).env("LD_PRELOAD", preloads), "libstdc++");
}

#[test]
fn none_is_redirected_without_repoint_libc() {
    assert_served_by(preloaded(build(&[])).env("MISHIM_REPOINT_LIBC", "off"), "libstdc++");
}
