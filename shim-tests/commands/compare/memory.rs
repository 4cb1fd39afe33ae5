use serde_json::{Value, json};

use super::{Fixture, mebibytes, text};
use crate::support::{Run, program};

const RESIZE: &str =
    "resize() { echo $1 > size; kill -USR1 $(cat up); while test -e size; do sleep 0.01; done; }";

fn serve(fixture: &Fixture, options: &str, server: &str, load: &str) -> crate::support::Outcome {
    fixture.compare(options, &["--no-lean", "--server", server, "--ready", "test -e up", load])
}

#[track_caller]
fn assert_about(bytes: &Value, expected: f64) {
    assert!((expected..expected + 4.0).contains(&mebibytes(bytes)), "{bytes}, not {expected} MiB");
}

#[test]
fn a_server_has_peak_steady_and_settled_memory() {
    let fixture = Fixture::new();
    let load = format!("{RESIZE}; resize 48; sleep 0.4; resize 16; sleep 1; resize 1");
    let options =
        "-r 2 -a system:BASE=2 -a mishim:BASE=10 --server-idle 200ms --export-html out.html";
    serve(&fixture, options, text(&program("resizing_server")), &load)
        .prints("Server PSS after 200 ms idle");
    for (result, base) in [(0, 2.0), (1, 10.0)] {
        let memory = &fixture.column("memory")[result];
        for (level, more) in [("peak", 48.0), ("steady", 16.0), ("settled", 1.0)] {
            assert_about(&memory[level]["median"], base + more);
            assert!(
                memory[level]["low"].as_u64().unwrap() <= memory[level]["high"].as_u64().unwrap()
            );
        }
    }
    let curve = &fixture.column("memory_curves")[0][1];
    let last = curve["points"].as_array().unwrap().last().unwrap();
    assert!(last[0].as_f64().unwrap() >= curve["load_end"].as_f64().unwrap() + 0.2);
    let html = fixture.read("out.html");
    assert_eq!(["\"trace\"", "\"median\""].map(|class| html.matches(class).count()), [4, 2]);
    assert!(!html.contains("NaN"));
    // Each candidate has one colour: in its rows, and in each of the three plots.
    for series in ["series-0", "series-1"] {
        assert!(html.contains(&format!("class=\"number {series}\"")));
        assert_eq!(html.matches(&format!("<g class=\"{series}\">")).count(), 3);
    }
}

#[test]
fn each_figure_of_a_servers_memory_names_its_level() {
    let fixture = Fixture::new();
    let options =
        "-r 7 -a system:RATE=9 -a system:RATE=1 --metric rate=(.) --export-markdown out.md";
    // The loser is the larger too, or chance could make it the leaner.
    let server = format!(
        "echo $RATE > rate; BASE=$((20 - 2 * RATE)) exec {}",
        text(&program("resizing_server"))
    );
    serve(&fixture, options, &server, "cat rate >&2");
    let markdown = fixture.read("out.md");
    assert!(markdown.contains("| Peak memory |"), "{markdown}");
    assert!(markdown.contains("of steady memory: keep it as it is"), "{markdown}");
}

#[test]
fn memory_has_a_verdict_of_its_own() {
    let fixture = Fixture::new();
    let options =
        "-r 8 -a system:BASE=32 -a system:BASE=16,label=lean -a system:BASE=48 -a system:BASE=32";
    let outcome = serve(
        &fixture,
        &format!("{options} --metric rate=(1)"),
        text(&program("resizing_server")),
        "echo 1",
    );
    outcome.prints("Memory: lean needs").prints("lean won on memory");
    assert_eq!(
        fixture.column("memory_verdict"),
        json!(["reference", "less", "more", "no-clear-difference"])
    );
    assert_eq!(fixture.document()["memory_winner"], 1);
    assert_eq!(fixture.column("memory")[0]["settled"], json!(null));
}

#[test]
fn an_untimed_run_does_not_count() {
    let first_is_big = "BASE=8; test -e ran || BASE=64; touch ran; export BASE";
    let (server, tree) = (Fixture::new(), Fixture::new());
    serve(
        &server,
        "-r 2 --pair -a system",
        &format!("{first_is_big}; exec {}", text(&program("resizing_server"))),
        "true",
    );
    tree.compare(
        "-r 2 --pair -a system",
        &[&format!("{first_is_big}; {} $BASE 2 2000", text(&program("holds_memory")))],
    );
    for key in ["peak_memory_byte", "tree_memory_byte"] {
        assert_about(&server.column(key)[0], 8.0);
        assert_about(&tree.column(key)[0], 16.0);
    }
}

#[test]
fn a_server_that_dies_while_idle_fails() {
    let server = "touch up; while ! test -e loaded_twice; do sleep 0.01; done; exit 5";
    let load = "echo >> loads; test $(wc -l < loads) -lt 3 || (sleep 0.2; touch loaded_twice) &";
    let more = ["--server", server, "--ready", "test -e up", "-C", "rm up", load];
    Fixture::new().command("-a mishim --server-idle 100", &more).exits_with(1).says("status 5");
}

#[test]
fn warming_touches_memory_that_no_figure_includes() {
    let fixture = Fixture::new();
    // The command's parent is the stopwatch, whose parent is the runner.
    let runners_peak = "grep VmHWM /proc/$(cut -d ' ' -f 4 /proc/$PPID/stat)/status";
    for (flag, least) in
        [("--warm-memory 200M", 200.0), ("--warm-memory=100M", 100.0), ("--warm-memory", 64.0)]
    {
        fixture
            .compare(&format!(r"-r 1 --pair -a system --metric kib=(\d+) {flag}"), &[runners_peak])
            .prints("warmed before");
        assert!(
            (least..least + 16.0).contains(&mebibytes(&fixture.document()["warmed_memory_byte"]))
        );
        assert!(fixture.column("metrics")[0]["kib"]["median"].as_f64().unwrap() >= least * 1024.0);
        assert!(mebibytes(&fixture.column("peak_memory_byte")[0]) < 16.0);
    }
    fixture.command("--warm-memory=100000G true", &[]).exits_with(2).says("is available");
    fixture.command("--warm-memory 700 true", &[]).exits_with(2).says("512M");
}
