//! A whole service: workers that come and go, its size, and snapshots when that passes a mark.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::service::{self, Service, live_in};
use super::web::WebServer;
use super::{growth, input, list, report, run_script, snapshot};
use crate::support::postgres::eventually;
use crate::support::{Run, command, library, mishim, scratch};

#[test]
#[ignore = "needs python3"]
fn recycled_workers_are_no_leak() {
    run_script("recycled_workers_are_no_leak", &[]);
}

#[test]
#[ignore = "needs gunicorn and curl"]
fn gunicorn_passes_the_gate_however_many_workers_it_has_replaced() {
    let server = WebServer::start("shop.py", "gunicorn -w 2 --max-requests 10 -b unix:socket shop");
    server.serve(25);
    let base = server.snapshot("base");
    server.serve(50);
    let now = server.snapshot("now");
    growth(&now, &base).arg("--fail-over=5%").succeeds().prints("workers have been replaced");
    growth(&now, &base).args(["--metric=resident", "--fail-over=10%"]).succeeds();
}

#[test]
#[ignore = "needs python3"]
fn no_view_calls_a_process_steady_while_its_objects_pile_up() {
    let folder = scratch();
    let mut runner = mishim(["profile", "-o", "end", "--", "/usr/bin/python3"]);
    let mut service = Service::start(runner.arg(input("grows.py")).current_dir(&folder));
    let base = snapshot(service.pid, &folder, "base");
    let mut top =
        mishim(["top", "--format=json", "--interval=1.5", "--pid", &service.pid.to_string()]);
    let top = std::thread::spawn(move || top.succeeds().stdout);
    while !top.is_finished() {
        service.order('g');
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    let top: Value = serde_json::from_str(&top.join().unwrap()).unwrap();
    let [row] = list(&top["processes"]) else { panic!("{top}") };
    assert!(row["resident_growth_bytes"].as_i64() > Some(20_000_000), "{row}");
    let now = snapshot(service.pid, &folder, "now");
    growth(&now, &base)
        .args(["--metric=resident", "--fail-over=50%"])
        .exits_with(1)
        .prints("grows.py:10");
    growth(&now, &now).args(["--metric=resident", "--fail-over=0%"]).succeeds();
}

#[test]
fn the_summary_of_a_pipeline_names_its_largest_process() {
    let script = "(head -c 100000000 /dev/zero | tr '\\0' x; echo; sleep 0.3) | sort | wc -c";
    let outcome = mishim(["profile", "-o", "/dev/null", "--", "sh", "-c", script]).succeeds();
    let resident = outcome.stderr.lines().find(|line| line.starts_with("Resident"));
    assert!(resident.is_some_and(|line| line.contains("sort")), "{outcome}");
    assert!(!outcome.stderr.contains("--metric live"), "{outcome}");
}

/// A shell without the library, and two services with it.
fn family() -> Service {
    let script = r#"exec 3<&0; export LD_PRELOAD="$1"; "$0" leak <&3 >/dev/null & "$0" leak; wait"#;
    Service::start(command("sh").args(["-c", script]).arg(service::path()).arg(library()))
}

#[test]
fn a_pid_covers_its_descendants_unless_told_not_to() {
    let (folder, family) = (scratch(), family());
    let (root, file) = (family.launcher.id().to_string(), folder.path().join("saved"));
    mishim(["profile", "--no-children", "--pid", &root]).current_dir(&folder).exits_with(125);
    let mut runner = mishim(["profile", "--exact", "--pid", &root, "-o"]);
    let mut runner = runner.arg(&file).stderr(Stdio::null()).spawn().unwrap();
    let leakers = |report: &Value| {
        list(&report["processes"])
            .iter()
            .filter(|it| it["command"].to_string().contains(" leak"))
            .count()
    };
    assert!(eventually(|| {
        let mut snapshot = mishim(["snapshot", &runner.id().to_string(), "-o"]);
        snapshot.arg(&file).finishes().status.success() && leakers(&report(&file)) == 2
    }));
    kill_process(Pid::from_child(&runner), Signal::TERM).unwrap();
    assert!(runner.wait().unwrap().success());
    let saved = report(&file);
    assert!(leakers(&saved) == 2 && live_in(&saved, "leak") > 0, "{saved}");
    family.returns_to_normal();
}

#[test]
fn each_tenth_past_a_size_gets_a_snapshot() {
    let folder = scratch();
    let service =
        Service::profiled(&folder.path().join("app.profile"), &["--at-memory=40M"], "leak");
    let [first, second] = ["app.0001.profile", "app.0002.profile"].map(|it| folder.path().join(it));
    assert!(eventually(|| second.exists()));
    service.ends_well();
    let [first, second] = [first, second].map(|file| report(&file));
    assert!(first["notes"].to_string().contains("memory reached"), "{first}");
    assert!((10 << 20..live_in(&second, "leak")).contains(&live_in(&first, "leak")), "{first}");
    for bad in ["0", "101%", "lots"] {
        mishim(["profile", "--at-memory", bad, "true"]).exits_with(2).says("expected a size");
    }
}
