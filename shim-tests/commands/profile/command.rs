//! The command line, and what the program and the user see.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{build, list, record, report};
use crate::support::postgres::Cluster;
use crate::support::{RUNNER, Run, command, compile, mishim, scratch, source};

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
        (&["--table-size=1T"], 2, "between 128 KiB and 32 GiB"),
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
    let program = compile(&source("compat/seccomp/seccomp_memory_calls_only.c"), &[]);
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

#[test]
fn a_handler_may_allocate_while_its_thread_is_in_the_profiler() {
    let program = build("profile_heap.c", &[]);
    let profile = record(&["--exact", "--heap=system"], program, &["interrupted"]);
    assert!(profile.sum("slow", "allocated").0 > 0);
    assert_eq!(profile.sum("brief", "live"), (0, 0));
}

#[test]
fn a_limit_on_address_space_is_left_to_the_program() {
    let program = build("profile_heap.c", &[]);
    let arguments = ["-c", r#"ulimit -v 150000; exec "$0" phases"#, program.to_str().unwrap()];
    for mode in ["--exact", "--sample-bytes=256K"] {
        assert_eq!(record(&[mode], "sh", &arguments).sum("at_peak", "peak"), (1, 50 << 20));
    }
}

#[test]
fn a_process_that_outlives_the_command_is_marked_as_running() {
    let folder = scratch();
    let (fifo, file) = (folder.path().join("fifo"), folder.path().join("profile"));
    command("mkfifo").arg(&fifo).succeeds();
    // The child reads our pipe until we close it, and says when it has started.
    let script = r#"exec 3<&0; (echo > "$0"; read line <&3) & read line < "$0""#;
    let mut runner = mishim(["profile", "-o"]);
    runner.arg(&file).args(["sh", "-c", script]).arg(&fifo);
    let mut runner = runner.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _open = runner.stdin.take();
    assert!(runner.wait().unwrap().success());
    let report = report(&file);
    let endings: Vec<_> = list(&report["processes"]).iter().map(|p| &p["ending"]).collect();
    assert_eq!(endings, ["ended", "running"]);
}

#[test]
#[ignore = "needs a process without a seccomp filter"]
fn strict_seccomp_stops_the_recording_and_not_the_program() {
    let profile = record(&["--exact"], build("profile_heap.c", &[]), &["strict"]);
    assert_eq!(profile.sum("brief", "allocated").0, 10);
    profile.outcome.says("later calls are missing");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_backend_of_a_server_is_profiled() {
    let cluster = Cluster::create("UTF8");
    let file = cluster.folder().join("server.profile");
    let server = cluster.start(&[RUNNER, "profile", "-o", file.to_str().unwrap(), "--"]);
    let answer = server.sql("select pg_backend_pid(), length(repeat('x', 50000000))");
    let backend: u64 = answer.split('|').next().unwrap().trim().parse().unwrap();
    server.stop();
    let report = report(&file);
    let is_the_string = |site: &&Value| site["peak"]["bytes"].as_u64() >= Some(50_000_000);
    let site = list(&report["sites"]).iter().find(is_the_string).unwrap();
    assert_eq!(site["pids"], json!([backend]));
    assert!(super::functions(site).contains(&"PostmasterMain"), "{site}");
}
