use serde_json::json;

use super::{Fixture, text};
use crate::support::{Run, program};

/// Holds 32 MiB, and is ready while the file `up` exists.
fn server() -> String {
    format!("{} 32", text(&program("idle_server")))
}

const READY: [&str; 2] = ["--ready", "test -e up"];

#[test]
fn the_server_gets_the_allocator_and_the_load_does_not() {
    for start in [server(), format!("{}; exit", server()), format!("setsid {} &", server())] {
        let fixture = Fixture::new();
        let load = "test -z \"$LD_PRELOAD\" && test -e warm && rm warm && cat up";
        let more = ["--server", &start, "--server-warmup", "touch warm", READY[0], READY[1], load];
        let outcome =
            fixture.compare("-r 2 -a system -a mishim --metric preloaded:lower=(\\d+)", &more);
        outcome.prints("Server PSS");
        assert_eq!(fixture.column("active"), json!([true, true, true]), "{start}");
        assert_eq!(fixture.column("variables")[2], json!({"MALLOC_ARENA_MAX": "2"}));
        let metrics = fixture.column("metrics");
        assert_eq!(
            [0, 1].map(|one| metrics[one]["preloaded"]["median"].as_f64().unwrap()),
            [1.0, 2.0]
        );
        let memory = fixture.column("peak_memory_byte")[0].as_u64().unwrap();
        assert!((32 << 20..38 << 20).contains(&memory), "{memory}");
        fixture.assert_none_left();
    }
}

#[test]
fn a_server_that_dies_or_never_gets_ready_is_reported() {
    let fixture = Fixture::new();
    let fails = |options: &str, start: &str| {
        fixture
            .command(options, &["-a", "mishim", "--server", start, READY[0], READY[1], "true"])
            .exits_with(1)
    };
    fails("", "echo no port; exit 4").says("status 4").says("no port");
    fails("--server-timeout 1", "echo $$ >> pids; exec sleep 100").says("not ready");
    fixture.assert_none_left();
}

#[test]
fn another_server_on_the_port_is_not_measured() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    Fixture::new()
        .command("-a mishim --server ls --ready-port", &[&port, "true"])
        .exits_with(1)
        .says("another one");
}

#[test]
fn a_stop_command_replaces_the_signal() {
    let fixture = Fixture::new();
    let stop = "kill $(tail -n 1 pids); echo >> stops";
    fixture.compare(
        "-r 1 --no-lean -a mishim --server",
        &[&server(), READY[0], READY[1], "--server-stop", stop, "true"],
    );
    assert_eq!(fixture.read("stops").len(), 4);
}

#[test]
fn an_interruption_stops_the_server_in_good_order() {
    let fixture = Fixture::new();
    let load = "echo $$ >> pids; echo > stuck; exec sleep 100";
    let command = fixture.command("-a mishim --server", &[&server(), READY[0], READY[1], load]);
    assert_eq!(fixture.interrupt(command, libc::SIGINT), Some(130));
    assert_eq!(fixture.read("up"), "");
    fixture.assert_none_left();
}
