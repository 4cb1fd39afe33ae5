//! Node and Java, with no flags from the user.

use std::path::Path;

use tempfile::TempDir;

use super::service::Service;
use super::{first_row, growth, input, run_script, snapshot};
use crate::support::{Run, command, mishim, scratch};

/// After `orders[0]` the program holds more blocks, and after `orders[1]` more objects of its own.
fn check_growth(folder: &TempDir, program: &[&str], orders: [char; 2], culprit: &str, tool: &str) {
    let mut runner = mishim(["profile", "-o", "end", "--"]);
    let mut service = Service::start(runner.args(program).current_dir(folder));
    let pid = service.pid;
    let mut after = |order, name| {
        service.order(order);
        snapshot(pid, folder, name)
    };
    let [base, blocks, objects] =
        [after(orders[0], "base"), after(orders[0], "blocks"), after(orders[1], "objects")];
    let row = first_row(&mut growth(&blocks, &base));
    assert!(row.contains(culprit), "{row}");
    let tool = tool.replace("PID", &pid.to_string());
    growth(&objects, &blocks).arg("--fail-over=10%").exits_with(1).prints(&tool);

    service.ends_well();
    assert!(!Path::new(&format!("/tmp/perf-{pid}.map")).exists());
    let mut files = std::fs::read_dir(folder).unwrap().flatten();
    assert!(!files.any(|file| file.path().extension().is_some_and(|it| it == "log")));
}

#[test]
#[ignore = "needs node"]
fn nodes_functions_are_named_and_its_own_heap_fails_the_gate() {
    run_script("node_buffer_needs_no_flags", &[]);
    let script = input("grows.js");
    check_growth(
        &scratch(),
        &["node", script.to_str().unwrap()],
        ['b', 'o'],
        "keepBuffers",
        "node --heap-prof",
    );
}

#[test]
#[ignore = "needs a JDK"]
fn javas_methods_are_named_in_snapshots_and_its_own_heap_fails_the_gate() {
    run_script("java_method_needs_no_flags", &[]);
    let folder = scratch();
    command("javac").arg("-d").arg(folder.path()).arg(input("Grows.java")).succeeds();
    check_growth(
        &folder,
        &["java", "Grows"],
        ['d', 'o'],
        "Grows.compress",
        "jcmd PID GC.class_histogram",
    );
}

#[test]
fn the_users_options_come_last_and_a_flag_leaves_them_alone() {
    let options = |flags: &[&str]| {
        let mut runner = mishim(["profile", "-o", "/dev/null"]);
        runner
            .args(flags)
            .args(["--", "printenv", "NODE_OPTIONS"])
            .env("NODE_OPTIONS", "--mine")
            .succeeds()
            .stdout
    };
    assert!(options(&[]).ends_with(" --mine\n"));
    assert_eq!(options(&["--no-runtime-options"]), "--mine\n");
}
