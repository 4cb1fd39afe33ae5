//! The command line, and what the program and the user see.

use super::{build, list, record, report};
use crate::support::{Run, compile, mishim, scratch, source};

#[test]
fn the_summary_goes_to_standard_error_and_the_file_gets_a_name() {
    let folder = scratch();
    let script = "echo out; echo err >&2; exit 3";
    let outcome =
        mishim(["profile", "--exact", "sh", "-c", script]).current_dir(&folder).exits_with(3);
    assert_eq!(outcome.stdout, "out\n");
    assert!(outcome.stderr.starts_with("err\n"), "{outcome}");
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    outcome.says(&format!("mishim report {}", file.file_name().display()));
    assert!(!list(&report(&file.path())["sites"]).is_empty());
}

#[test]
fn bad_options_are_refused_before_the_program_runs() {
    for (options, status, message) in [
        (&["--exact", "--sample-bytes=1K"][..], 2, "cannot be used with"),
        (&["--sample-bytes=0"], 2, "between 1 B and 1 GiB"),
        (&["--sample-bytes=often"], 2, "expected a size"),
        (&["--table-size=1T"], 2, "between 64 KiB and 32 GiB"),
        (&["-o", "/no/such/folder/profile"], 125, "cannot write"),
    ] {
        let outcome = mishim(["profile"]).args(options).args(["echo", "ran"]).exits_with(status);
        assert_eq!(outcome.says(message).stdout, "");
    }
}

#[test]
fn a_program_that_the_shim_never_reached_gives_no_profile() {
    let folder = scratch();
    let program = build("profile_heap.c", &["-static"]);
    let mut runner = mishim(["profile"]);
    runner.arg(program).arg("family").current_dir(&folder).exits_with(125).says("no profile");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn wait_all_includes_a_daemon() {
    let program = build("profile_heap.c", &[]);
    let arguments = ["-c", r#"(sleep 0.2; exec "$0" family) &"#, program.to_str().unwrap()];
    assert_eq!(record(&["--exact", "--wait-all"], "sh", &arguments).sum("zeroed", "live").1, 300);
}

#[test]
fn a_sandboxed_program_is_profiled() {
    let program = compile(&source("compat/seccomp_memory_calls_only.c"), &[]);
    let profile = record(&["--exact"], program, &[]);
    assert_eq!(profile.sum("main", "allocated").0, 1 + 2 * 23);
}

#[test]
#[ignore = "needs jq"]
fn a_distribution_binary_is_unwound_to_its_start() {
    let profile = record(&["--exact"], "jq", &["-n", "[range(5000) | tostring] | length"]);
    assert_eq!(profile.outcome.stdout, "5000\n");
    let site = list(&profile.report["sites"])
        .iter()
        .max_by_key(|site| site["allocated"]["count"].as_u64());
    let functions = super::functions(site.unwrap());
    assert_eq!(functions[0], "jv_mem_alloc");
    assert!(functions.contains(&"jq_next"), "{functions:?}");
    assert!(functions.iter().any(|name| name.starts_with("__libc_start_main")), "{functions:?}");
}
