use serde_json::json;

use super::Desk;
use crate::support::Run;

#[test]
fn a_failing_command_is_reported_with_its_status_and_last_output() {
    let desk = Desk::new();
    let outcome =
        desk.command("", &["seq 1000; printf 'it \\033[2J broke' >&2; exit 3"]).exits_with(1);
    outcome.says("status 3").says("| 1000").says("broke");
    assert!(!outcome.stderr.contains(['\x1b']) && !outcome.stderr.contains("| 900"), "{outcome}");
    desk.command("-- ./missing", &[]).exits_with(127).says("cannot run ./missing");
    desk.command("-p false true", &[]).exits_with(1).says("--prepare exited");
}

#[test]
fn the_others_go_on_after_a_crash() {
    let desk = Desk::new();
    let crashes_late =
        "test -z $BAD && exit; echo >> runs; test $(wc -l < runs) -lt 3 || kill -SEGV $$";
    let options = "-r 4 -a mishim:BAD=1 -a system -a mishim";
    desk.command(options, &[crashes_late]).exits_with(1).prints("SIGSEGV");
    assert_eq!(desk.column("allocator"), json!(["system", "mishim:BAD=1", "mishim"]));
    assert_eq!(desk.column("verdict")[1], json!(null));
    assert_eq!(desk.column("failure")[1]["exit_code"], 139);
    assert_eq!(desk.column("exit_codes"), json!([[0, 0, 0, 0], [0], [0, 0, 0, 0]]));
}

#[test]
fn a_timeout_ends_a_hung_command_and_all_it_started() {
    let desk = Desk::new();
    let hangs = "trap '' TERM; (setsid sleep 100 & echo $! >> pids); echo $$ >> pids; sleep 100";
    desk.command("--timeout 2 -a mishim", &[hangs]).exits_with(1).says("timed out");
    desk.assert_none_left();
}

#[test]
fn a_background_process_neither_delays_a_run_nor_outlives_the_comparison() {
    let desk = Desk::new();
    desk.compare("-r 2 --timeout 50 -a mishim", &["sleep 100 & echo $! >> pids"]);
    desk.assert_none_left();
}

#[test]
fn an_interruption_keeps_whole_rounds_and_leaves_nothing_running() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let desk = Desk::new();
        // Two checks and three rounds pass, and the second run of the fourth round hangs.
        let command = "echo >> runs; test $(wc -l < runs) -lt 10 && exit
            setsid sleep 100 & echo $! >> pids; echo > stuck; wait";
        let hooks = ["-s", "sleep 100 & echo $! >> pids", "-c", "echo done > cleaned", command];
        assert_eq!(
            desk.interrupt(desk.command("-r 50 -a mishim", &hooks), signal),
            Some(128 + signal)
        );
        assert_eq!(desk.column("exit_codes"), json!([[0, 0, 0], [0, 0, 0]]));
        assert_eq!(desk.document()["interrupted"], true);
        assert_eq!(desk.read("cleaned"), "done\n");
        desk.assert_none_left();
    }
}

#[test]
fn an_export_that_cannot_be_written_is_refused_first() {
    let desk = Desk::new();
    desk.command("--export-csv none/out.csv", &["echo > ran"]).exits_with(125).says("none/out.csv");
    assert_eq!(desk.read("ran"), "");
}
