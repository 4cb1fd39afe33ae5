//! Where names come from.

use std::fs;
use std::path::{Path, PathBuf};

use super::{folded, json, orders, record, report};
use crate::support::{Run, command, compile, mishim, scratch, source};

const WITH_INLINED: &str = "take_order;make_line;xmalloc 48000";
const WITHOUT_INLINED: &str = "take_order;xmalloc 48000";

#[track_caller]
fn assert_has(stacks: &[String], stack: &str) {
    assert!(stacks.iter().any(|found| found == stack), "no {stack} in {stacks:#?}");
}

fn stacks_of(folder: &Path, program: &Path) -> Vec<String> {
    folded(&mut report(&record(folder, program, &[]), &[]))
}

/// Makes `orders` and `orders.debug` in `folder`, as a distribution would.
fn split(program: &Path, folder: &Path, strip_flags: &[&str]) -> PathBuf {
    let objcopy = |flags: &[&str], output| {
        command("objcopy").current_dir(folder).args(flags).arg(program).arg(output).succeeds()
    };
    objcopy(&["--only-keep-debug", "--compress-debug-sections"], "orders.debug");
    objcopy(&[&["--strip-all"], strip_flags].concat(), "orders");
    folder.join("orders")
}

#[test]
fn a_profile_outlives_its_binary() {
    let folder = scratch();
    let program = folder.path().join("orders");
    command("cp").arg(orders(&["-gdwarf-4"])).arg(&program).succeeds();
    let profile = record(folder.path(), &program, &[]);
    fs::remove_file(program).unwrap();
    assert_has(&folded(&mut report(&profile, &[])), WITH_INLINED);
    assert_has(&folded(report(&profile, &["--debug-dir"]).arg(folder.path())), WITH_INLINED);
}

#[test]
fn a_nameless_function_is_its_start_and_never_its_neighbour() {
    let folder = scratch();
    let whole = orders(&["-rdynamic"]);
    let symbols = command("nm").arg(&whole).succeeds().stdout;
    let start = symbols.lines().find_map(|line| line.strip_suffix(" t total_up")).unwrap();
    let stacks = stacks_of(folder.path(), &split(&whole, folder.path(), &[]));
    // Its two calls of malloc make one line.
    let by_start = format!("orders+0x{} 200000", start.trim_start_matches('0'));
    assert_has(&stacks, &by_start);
    assert_has(&stacks, WITHOUT_INLINED);
}

#[test]
fn a_debug_link_is_followed_only_to_the_right_file() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let (folder, other) = (scratch(), scratch());
        let link = ["--add-gnu-debuglink=orders.debug"];
        let program = split(&orders(&["-g", "-rdynamic", build_id]), folder.path(), &link);
        assert_has(&stacks_of(folder.path(), &program), WITH_INLINED);

        split(&orders(&["-g", "-O0", build_id]), other.path(), &[]);
        fs::copy(other.path().join("orders.debug"), folder.path().join("orders.debug")).unwrap();
        assert_has(&stacks_of(folder.path(), &program), WITHOUT_INLINED);
    }
}

#[test]
fn a_debug_file_is_found_later_by_build_id() {
    let folder = scratch();
    let whole = orders(&["-g", "-rdynamic", "-Wl,--build-id=0xfeed0123456789"]);
    let program = split(&whole, folder.path(), &[]);
    let profile = record(folder.path(), &program, &[]);
    assert_has(&folded(&mut report(&profile, &[])), WITHOUT_INLINED);

    let by_id = folder.path().join(".build-id/fe");
    fs::create_dir_all(&by_id).unwrap();
    fs::rename(folder.path().join("orders.debug"), by_id.join("ed0123456789.debug")).unwrap();
    fs::remove_file(program).unwrap();
    assert_has(&folded(report(&profile, &["--debug-dir"]).arg(folder.path())), WITH_INLINED);
}

#[test]
fn a_binary_overwritten_during_the_run_gives_no_false_names() {
    let folder = scratch();
    let in_folder = |mut command: std::process::Command| command.current_dir(&folder).succeeds();
    for (flags, name) in [("-O1", "orders"), ("-O0", "newer")] {
        command("cp")
            .arg(orders(&[flags, "-Wl,--build-id"]))
            .arg(folder.path().join(name))
            .succeeds();
    }
    let script = "./orders && cat newer > orders";
    in_folder(mishim(["profile", "--exact", "-o", "saved", "--", "sh", "-c", script]))
        .says("gone or changed: orders");
    let stacks = in_folder(mishim(["report", "saved", "--format", "folded"])).stdout;
    assert!(stacks.contains("orders+0x") && !stacks.contains("take_order"), "{stacks}");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cpp_names_are_demangled_and_containers_skipped_in_the_summary() {
    let folder = scratch();
    let profile =
        record(folder.path(), &compile(&source("support/programs/cart.cpp"), &["-g"]), &[]);
    let stacks = folded(&mut report(&profile, &[]));
    assert!(stacks[0].starts_with("shop::Cart::add;std::vector<long"), "{stacks:#?}");
    assert!(stacks[0].contains(";operator new "), "{stacks:#?}");
    let summary = report(&profile, &[]).succeeds();
    assert!(!summary.prints("  shop::Cart::add ← main").stdout.contains("std::"), "{summary}");
}

#[test]
fn rust_names_are_demangled() {
    let folder = scratch();
    let profile = record(folder.path(), Path::new(crate::support::RUNNER), &["manual"]);
    let stacks = report(&profile, &["--format", "folded"]).succeeds();
    assert!(
        !stacks.prints(";mishim::runner::commands::execute;").stdout.contains(";_ZN"),
        "{stacks}"
    );
}

#[test]
#[ignore = "needs clang"]
fn inlined_frames_are_found_without_an_address_index() {
    let folder = scratch();
    let program = folder.path().join("orders");
    let flags = ["-O1", "-g", "-fno-builtin", "-o"];
    command("clang").args(flags).arg(&program).arg(source("support/programs/orders.c")).succeeds();
    assert_has(&stacks_of(folder.path(), &program), WITH_INLINED);
}

#[test]
#[ignore = "needs dwz"]
fn names_that_dwz_moved_to_a_shared_file_are_found() {
    let folder = scratch();
    for (flag, name) in [("-O1", "orders"), ("-O2", "other")] {
        command("cp").arg(orders(&["-gdwarf-4", flag])).arg(folder.path().join(name)).succeeds();
    }
    command("dwz").args(["-m", "shared.debug", "orders", "other"]).current_dir(&folder).succeeds();
    assert!(folder.path().join("shared.debug").exists());
    assert_has(&stacks_of(folder.path(), &folder.path().join("orders")), WITH_INLINED);
}

#[test]
#[ignore = "needs libc6-dbg"]
fn the_systems_debug_files_are_used() {
    let folder = scratch();
    let all = json(&mut report(&record(folder.path(), &orders(&[]), &[]), &[]));
    let stack = all["sites"][0]["stack"].as_array().unwrap();
    let start = stack.iter().find(|call| call["function"] == "__libc_start_main").unwrap();
    assert!(start["file"].as_str().unwrap().ends_with("libc-start.c"), "{start}");
}
