//! Names of code that is generated, local to a function, or in a file that does not stay.

use std::fs;
use std::path::Path;

use super::{folded, orders, record, report};
use crate::support::{Outcome, RUNNER, Run, command, compile, is_root, mishim, scratch, source};

fn passes(script: &str) {
    let script = source(&format!("commands/report/scripts/{script}.sh"));
    command("sh").arg(script).env("MISHIM", RUNNER).succeeds().prints("ok");
}

/// Profiles a line of shell in `folder`, and prints the folded stacks.
fn stacks_of_line(folder: &Path, line: &str) -> Outcome {
    let mut runner = mishim(["profile", "--exact", "-o", "saved", "--", "sh", "-c", line]);
    runner.current_dir(folder).succeeds();
    report(&folder.join("saved"), &["--format", "folded"]).succeeds()
}

#[test]
fn a_plugin_is_found_from_the_folder_in_which_it_was_loaded() {
    passes("profile_names_unloaded_plugins");
}

#[test]
fn a_library_that_is_deleted_once_loaded_keeps_its_names() {
    passes("profile_names_unpacked_library");
}

#[test]
#[ignore = "needs setpriv"]
fn so_it_does_for_a_user_who_may_not_open_mappings() {
    let mut shell = command(if is_root() { "setpriv" } else { "sh" });
    if is_root() {
        shell.args(["--bounding-set=-sys_admin,-checkpoint_restore", "sh"]);
    }
    let script = source("commands/report/scripts/profile_names_unpacked_library.sh");
    shell.arg(script).env("MISHIM", RUNNER).succeeds().prints("ok");
}

#[test]
fn a_short_program_that_is_deleted_or_replaced_keeps_its_lines() {
    for after in ["rm orders", "cp /bin/true newer && mv newer orders"] {
        for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
            let (folder, program) = (scratch(), orders(&["-g", build_id]));
            let line = format!("cp {} orders && ./orders && {after}", program.display());
            stacks_of_line(folder.path(), &line).prints("take_order;make_line;xmalloc 48000");
        }
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn lambdas_stay_apart() {
    passes("profile_keeps_lambdas_apart");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn what_the_compiler_gave_no_symbol_is_named_by_where_it_stands() {
    let folder = scratch();
    let program = compile(&source("support/programs/local_names.cpp"), &["-g", "-O2"]);
    let stacks = folded(&mut report(&record(folder.path(), &program, &[]), &[])).join("\n");
    for name in [
        "shop::parse::{lambda#1}::operator() 1000",
        "shop::parse::{lambda#2}::operator() 2000",
        "shop::(anonymous namespace)::Cache::fill 3000",
        ";std::make_shared<shop::Order",
    ] {
        assert!(stacks.contains(name), "no {name} in\n{stacks}");
    }
    assert!(!stacks.contains(";_Z"), "{stacks}");
}

#[test]
#[ignore = "needs Go"]
fn go_callers_are_found_through_cgo() {
    passes("go_cgo_runs_and_profiles");
}

#[test]
#[ignore = "needs Go"]
fn a_stripped_go_program_has_names_of_its_own() {
    let folder = scratch();
    let text = "package main\n// #include <stdlib.h>\nimport \"C\"\n\
                //go:noinline\nfunc loadRows() { C.malloc(12345) }\nfunc main() { loadRows() }\n";
    fs::write(folder.path().join("main.go"), text).unwrap();
    command("go").args(["build", "-ldflags=-s -w", "main.go"]).current_dir(&folder).succeeds();
    stacks_of_line(folder.path(), "./main").prints("main.main;main.loadRows;");
}

#[test]
#[ignore = "needs Node"]
fn javascript_is_named_by_its_perf_map() {
    passes("profile_names_jit_frames");
}

#[test]
#[ignore = "needs Java"]
fn java_is_named_by_its_perf_map() {
    let folder = scratch();
    let text = "class Shop {
        static Object loadRows() { return java.nio.ByteBuffer.allocateDirect(123456); }
        public static void main(String[] none) { for (int i = 0; i < 5; i++) loadRows(); }
    }";
    fs::write(folder.path().join("Shop.java"), text).unwrap();
    command("javac").arg("Shop.java").current_dir(&folder).succeeds();
    let line = "echo $$ > pid; exec java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                -XX:+PreserveFramePointer -Xcomp -XX:TieredStopAtLevel=1 \
                '-XX:CompileCommand=compileonly,Shop::*' Shop";
    let stacks = stacks_of_line(folder.path(), line);
    let pid = fs::read_to_string(folder.path().join("pid")).unwrap();
    fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    stacks.prints(";Shop.main;");
}

#[test]
fn a_perf_map_that_an_earlier_process_left_is_not_believed() {
    let program = compile(&source("support/programs/profile_stacks.c"), &["-lm"]);
    for (date, frame) in [("now", ";listed;"), ("yesterday", ";[unknown];")] {
        let folder = scratch();
        let line = format!(
            "echo $$ > pid; map=/tmp/perf-$$.map; echo 1 ffffffffffff listed > $map
             touch -d {date} $map; exec {} generated",
            program.display()
        );
        let stacks = stacks_of_line(folder.path(), &line);
        let pid = fs::read_to_string(folder.path().join("pid")).unwrap();
        fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
        stacks.prints(&format!("interpreter{frame}middle"));
    }
}
