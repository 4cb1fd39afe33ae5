use serde_json::json;

use super::Fixture;
use crate::support::Run;

#[test]
fn a_failing_command_is_reported_with_its_status_and_last_output() {
    let fixture = Fixture::new();
    let outcome =
        fixture.command("", &["seq 1000; printf 'it \\033[2J broke' >&2; exit 3"]).exits_with(1);
    outcome.says("status 3").says("| 1000").says("broke");
    assert!(!outcome.stderr.contains(['\x1b']) && !outcome.stderr.contains("| 900"), "{outcome}");
    fixture.command("-- ./missing", &[]).exits_with(127).says("cannot run ./missing");
    fixture.command("-p false true", &[]).exits_with(1).says("--prepare exited");
}

#[test]
fn the_others_go_on_after_a_crash() {
    let fixture = Fixture::new();
    let crashes_late =
        "test -z $BAD && exit; echo >> runs; test $(wc -l < runs) -lt 3 || kill -SEGV $$";
    let options = "-r 4 -a mishim:BAD=1 -a system -a mishim";
    fixture.command(options, &[crashes_late]).exits_with(1).prints("SIGSEGV");
    assert_eq!(fixture.column("allocator"), json!(["system", "mishim:BAD=1", "mishim"]));
    assert_eq!(fixture.column("verdict")[1], json!(null));
    assert_eq!(fixture.column("failure")[1]["exit_code"], 139);
    assert_eq!(fixture.column("exit_codes"), json!([[0, 0, 0, 0], [0], [0, 0, 0, 0]]));
}

#[test]
fn a_timeout_ends_a_hung_command_and_all_it_started() {
    let fixture = Fixture::new();
    let hangs = "trap '' TERM; (setsid sleep 100 & echo $! >> pids); echo $$ >> pids; sleep 100";
    fixture.command("--timeout 2 -a mishim", &[hangs]).exits_with(1).says("timed out");
    fixture.assert_none_left();
}

#[test]
fn a_background_process_does_not_outlive_the_comparison() {
    let fixture = Fixture::new();
    fixture.compare("-r 2 --timeout 50 -a mishim", &["sleep 100 & echo $! >> pids"]);
    fixture.assert_none_left();
}

#[test]
fn an_interruption_keeps_whole_rounds_and_leaves_nothing_running() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let fixture = Fixture::new();
        // Two checks and three rounds pass, and the second run of the fourth round hangs.
        let command = "echo >> runs; test $(wc -l < runs) -lt 10 && exit
            setsid sleep 100 & echo $! >> pids; echo > stuck; wait";
        let hooks = ["-s", "sleep 100 & echo $! >> pids", "-c", "echo done > cleaned", command];
        assert_eq!(
            fixture.interrupt(fixture.command("-r 50 -a mishim", &hooks), signal),
            Some(128 + signal)
        );
        assert_eq!(fixture.column("exit_codes"), json!([[0, 0, 0], [0, 0, 0]]));
        assert_eq!(fixture.document()["interrupted"], true);
        assert_eq!(fixture.read("cleaned"), "done\n");
        fixture.assert_none_left();
    }
}

#[test]
fn an_export_that_cannot_be_written_is_refused_first() {
    let fixture = Fixture::new();
    fixture
        .command("--export-csv none/out.csv", &["echo > ran"])
        .exits_with(125)
        .says("none/out.csv");
    assert_eq!(fixture.read("ran"), "");
}

#[test]
#[ignore = "needs script(1)"]
fn ctrl_c_leaves_no_progress_line_behind() {
    let fixture = Fixture::new();
    let runner = crate::support::RUNNER;
    let typing = format!(
        "(until test -e started; do sleep 0.05; done; printf '\\3'; sleep 1) |
        timeout 60 script -qec \"stty cols 80 rows 24; exec {runner} compare 'touch started; sleep 30'\" /dev/null"
    );
    let mut shell = crate::support::command("sh");
    let screen =
        shell.args(["-c", &typing]).env("TERM", "xterm").current_dir(&fixture.0).finishes();
    let (before, after) = screen.stdout.split_once("^C").unwrap();
    // The echo stays on the bar's line, which is then erased.
    assert!(before.contains("Checking") && before.ends_with('\r'), "{before:?}");
    assert!(after.split('\n').next().unwrap().contains("\x1b[2K"), "{after:?}");
}
