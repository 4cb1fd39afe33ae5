//! A command that did less work gets no verdict.

use serde_json::json;

use super::Fixture;
use crate::support::{RUNNER, Run, command};

/// Decides by a printed figure, in which the second command would win.
const SCORED: &str = r"-r 6 -n first -n second --metric score=score.(\d+)";

#[test]
fn timed_runs_write_to_a_pipe_as_the_checked_one_did() {
    let note = "test -p /dev/stdout && echo pipe >> seen || echo other >> seen";
    for (options, others) in [("", 0), ("--show-output", 0), ("--output null", 4)] {
        let fixture = Fixture::new();
        let mut compare = fixture.command(&format!("-r 2 -a mishim {options}"), &[note]);
        compare.stdout(std::process::Stdio::null()).succeeds();
        assert_eq!(fixture.read("seen").matches("other").count(), others, "{options}");
    }
    Fixture::new().compare("-r 1 --output null true ls", &[]).prints("/dev/null");
}

#[test]
fn a_command_that_ends_differently_gets_no_verdict() {
    let sometimes = "echo score 2; echo >> runs; test $(wc -l < runs) != 5";
    let pairs = [
        ["echo score 1", "echo score 2; exit 2"],
        ["echo score 2; exit 2", "echo score 1"],
        ["echo score 1", sometimes],
    ];
    for pair in pairs {
        let fixture = Fixture::new();
        let outcome = fixture.compare(&format!("-i {SCORED}"), &pair);
        outcome.prints("ended differently").prints("No verdict");
        assert!(!outcome.stdout.contains(" won"), "{outcome}");
        assert_eq!(fixture.document()["winner"], json!(null));
    }
    let both = ["echo score 1; exit 1", "echo score 2; exit 1"];
    Fixture::new().compare(&format!("-i {SCORED}"), &both).prints("second won");
}

#[test]
fn only_the_listed_statuses_are_ignored() {
    let fixture = Fixture::new();
    fixture.command("-r 1 --ignore-failure=1,2", &["exit 1", "exit 2", "exit 3"]).exits_with(1);
    assert_eq!(fixture.column("exit_codes"), json!([[1], [2], []]));
    fixture.compare("-r 1 --ignore-failure=all-non-zero", &["exit 3", "exit 4"]);
    fixture.command("--ignore-failure=1,x true", &[]).exits_with(2).says("as in 1,2");
}

#[test]
fn every_run_gets_all_of_a_pipe() {
    let compare = r#""$0" compare -r 3 -a mishim"#;
    let scripts = [
        format!("seq 50000 | {compare} --input /dev/stdin 'wc -l >> counts'"),
        format!("{compare} --input <(sleep 0.3; seq 50000) 'wc -l >> counts'"),
        format!("mkfifo f; (sleep 0.3; seq 50000 > f) & {compare} --input f 'wc -l >> counts'"),
    ];
    for script in scripts {
        let fixture = Fixture::new();
        command("bash").args(["-c", &script, RUNNER]).current_dir(&fixture.0).succeeds();
        assert_eq!(fixture.read("counts"), "50000\n".repeat(8), "{script}");
    }
    let script = format!("{compare} -- sort <(seq 9)");
    command("bash").args(["-c", &script, RUNNER]).exits_with(2).says("only the first run");
}

#[test]
fn work_that_outlives_its_run_gets_no_verdict() {
    for leaves in ["sleep 0.3 &", "setsid -f sleep 0.3 >/dev/null 2>&1"] {
        let fixture = Fixture::new();
        let outcome =
            fixture.compare(SCORED, &["echo score 1", &format!("echo score 2; {leaves}")]);
        outcome.prints("left work running").prints("No verdict");
        assert_eq!(fixture.column("left_work_running"), json!([false, true]));
    }
}

#[test]
fn a_daemon_that_the_untimed_run_started_is_no_obstacle() {
    let starts_once = "echo score 2; test -e up || { touch up; sleep 100 & }";
    Fixture::new().compare(SCORED, &["echo score 1", starts_once]).prints("second won");
}

#[test]
fn progress_comes_in_plain_lines_without_a_terminal() {
    let slow_once = "test -e once || { touch once; sleep 10; }";
    let outcome = Fixture::new().compare("-r 2 -a mishim", &[slow_once]);
    assert_eq!(outcome.says("Checking: 1 of 2 runs").stderr.lines().count(), 1, "{outcome}");
}
