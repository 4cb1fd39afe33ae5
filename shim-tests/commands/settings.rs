//! Settings from flags, variables and files, good and bad.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::{
    Run, WINDOW, command, compile, mishim, preloaded, program, run_counted, scratch, source,
};

/// Whether the last of 2 MiB of blocks came from mimalloc.
fn reaches_mimalloc(command: &mut Command) -> bool {
    let outcome = command.args(["dense", "256", "2"]).succeeds();
    let figures: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    WINDOW.contains(&(figures["address"].as_u64().unwrap() as _))
}

fn under_runner(settings: &[&str]) -> bool {
    reaches_mimalloc(mishim(["run"]).args(settings).arg(program("heap_shapes")))
}

#[test]
fn mimalloc_starts_after_the_given_size() {
    assert!(under_runner(&[]));
    assert!(under_runner(&["--start-after", "1.5 MiB"]));
    assert!(!under_runner(&["--start-after", "3m"]));
    assert!(!under_runner(&["--heap", "System", "--start-after=0"]));
}

#[test]
fn only_and_except_choose_programs_by_name() {
    assert!(under_runner(&["--only=jq,heap_shapes"]));
    assert!(!under_runner(&["--only=jq"]));
    assert!(under_runner(&["--except=jq"]));
    assert!(!under_runner(&["--except=jq", "--except=heap_shapes"]));
}

#[test]
fn a_program_is_known_by_its_link_and_by_its_file() {
    let folder = scratch();
    let link = folder.path().join("alias");
    symlink(program("heap_shapes"), &link).unwrap();
    for name in ["alias", "heap_shapes"] {
        assert!(reaches_mimalloc(preloaded(&link).env("MISHIM_ONLY", name)), "{name}");
    }
}

#[test]
fn a_program_left_out_still_passes_the_shim_on() {
    let script = format!("{} dense 256 2; true", program("heap_shapes").display());
    let (_, stats) = run_counted(["--only=heap_shapes", "sh", "-c", &script]);
    let processes = stats["processes"].as_array().unwrap();
    assert_eq!(processes[0]["system_heap_reason"], "not-selected");
    assert_eq!(processes.last().unwrap()["heap"], "mimalloc");
}

#[test]
fn mimallocs_options_reach_it_by_name_and_by_variable() {
    let options = "--mimalloc=verbose=1,Purge-Delay=77,arena_reserve=96M";
    let mut run = mishim(["run", "--start-after=0", options, "ls"]);
    let outcome =
        run.env("MIMALLOC_PURGE_DELAY", "5").env("MIMALLOC_PAGE_FULL_RETAIN", "9").succeeds();
    outcome.says("'purge_delay': 77").says("'arena_reserve': 98304").says("'page_full_retain': 9");
}

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let folder = scratch();
    let file = folder.path().join("settings.toml");
    fs::write(
        &file,
        "\u{feff}Start_After = \"1M\"\r\nHEAP = \"system\"\r\nhuge-pages = \"never\"\r\n",
    )
    .unwrap();
    let mut run = mishim(["run", "--start-after=3M", "--config"]);
    run.arg(&file).args(["printenv", "MISHIM_START_AFTER", "MISHIM_HEAP", "MISHIM_HUGE_PAGES"]);
    let outcome = run.env("MISHIM_START_AFTER", "2M").env("MISHIM_HEAP", "mimalloc").succeeds();
    assert_eq!(outcome.stdout, "3M\nmimalloc\nnever\n");
}

#[test]
fn what_is_unknown_is_refused_before_launch_with_the_nearest_name() {
    let refusals = [
        ("--huge-page=auto", "--huge-pages"),
        ("--huge-pages=allways", "did you mean 'always'"),
        ("--boost=direct-call", "did you mean 'direct-calls'"),
        ("--mimalloc=purge_dealy=0", "did you mean 'purge_delay'"),
        ("--mimalloc=purge_delay=soon", "NAME=VALUE"),
        ("--start-after=lots", "a size such as"),
        ("--config=/no/such/file", "/no/such/file"),
        ("--config=/dev/zero", "at most 64 KiB"),
    ];
    for (flag, advice) in refusals {
        assert_eq!(mishim(["run", flag, "echo", "ran"]).exits_with(2).says(advice).stdout, "");
    }
    let with = |name: &str, value: &str| mishim(["run", "true"]).env(name, value).exits_with(2);
    with("MISHIM_HEAP", "sistem").says("MISHIM_HEAP").says("did you mean 'system'");
    with("MISHIM_HUGE_PAGE", "never").says("did you mean 'MISHIM_HUGE_PAGES'");
}

#[test]
fn under_a_bare_preload_a_bad_variable_gives_one_line_and_the_default() {
    let long = "x".repeat(100_000);
    for (name, value) in [
        ("MISHIM_START_AFTER", "soon\nafter"),
        ("MISHIM_HEAP", "\x1b[2J"),
        ("MISHIM_MIMALLOC", "no=1"),
        ("MISHIM_ONLY", &long),
    ] {
        let outcome = preloaded("true").env(name, value).succeeds();
        assert_eq!(outcome.says(name).says("using the default").stderr.lines().count(), 1);
        assert!(reaches_mimalloc(preloaded(program("heap_shapes")).env(name, value)));
    }
}

#[test]
#[ignore = "needs root"]
fn a_privileged_program_ignores_the_session_and_the_counters() {
    let folder = scratch();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let flags = mishim(["lib", "--link-flags"]).succeeds().stdout;
    let linked = compile(
        &source("support/programs/heap_shapes.c"),
        &flags.split_whitespace().collect::<Vec<_>>(),
    );
    let privileged = folder.path().join("privileged");
    command("install").args(["-g", "65534", "-m", "2755"]).args([&linked, &privileged]).succeeds();

    assert!(reaches_mimalloc(&mut command(&privileged)));
    let arguments = ["dense", "256", "2"];
    assert_eq!(command(&privileged).args(arguments).env("MISHIM_STATS", "1").succeeds().stderr, "");
    let (_, stats) = run_counted([privileged.to_str().unwrap()].iter().chain(&arguments));
    assert_eq!(stats["processes"], serde_json::json!([]));
}
