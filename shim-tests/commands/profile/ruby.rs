//! Ruby's frames and small objects.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::service::Service;
use super::web::WebServer;
use super::{first_row, from_conda, growth, input, list, record, run_script, snapshot};
use crate::support::postgres::eventually;
use crate::support::{Run, command, mishim, preloaded, scratch};

const SYSTEM_RUBY: &str = "/usr/bin/ruby";

fn line_marked(mark: &str) -> usize {
    let mut lines = include_str!("inputs/lines.rb").lines();
    1 + lines.position(|line| line.ends_with(&format!(" # {mark}"))).unwrap()
}

fn check_lines(ruby: &Path, flags: &[&str]) {
    let script = input("lines.rb");
    let arguments = [&["--disable-gems"], flags, &[script.to_str().unwrap()]].concat();
    let profile = record(&["--exact"], ruby, &arguments);
    let held = |method: &str, mark: &str| -> u64 {
        let is_there = |site: &&serde_json::Value| {
            let mut own =
                list(&site["stack"]).iter().filter(|it| it["file"] == script.to_str().unwrap());
            own.next().is_some_and(|frame| {
                frame["function"].as_str().unwrap().ends_with(method)
                    && frame["line"] == line_marked(mark)
            })
        };
        let sites = list(&profile.report["sites"]).iter().filter(is_there);
        sites.map(|site| site["peak"]["bytes"].as_u64().unwrap()).sum()
    };
    for (method, mark, bytes) in [
        ("strings", "strings", 4_000_000),
        ("objects", "objects", 12_000_000),
        ("in_thread", "thread", 3_000_000),
        ("in_fiber", "fiber", 3_000_000),
        ("größe", "wide", 3_000_000),
        ("in_child", "child", 3_000_000),
    ] {
        let found = held(method, mark);
        assert!(
            found.abs_diff(bytes) < bytes / 4,
            "{ruby:?} {flags:?}: {found} B at {mark}\n{}",
            profile.outcome
        );
    }
}

fn check_stress(ruby: &Path, flags: &[&str]) {
    let (folder, script) = (scratch(), input("stress.rb"));
    let plain = command(ruby).args(flags).arg(&script).succeeds();
    let mut runner = mishim(["profile", "--sample-bytes=4K", "-o", "saved", "--"]);
    let profiled = runner.arg(ruby).args(flags).arg(&script).current_dir(&folder).succeeds();
    assert_eq!(profiled.stdout, plain.stdout);
    let mut report = mishim(["report", "saved", "--filter=after_overflow"]);
    report.current_dir(&folder).succeeds().prints("stress.rb:");
}

fn install(version: &str) -> PathBuf {
    from_conda(&format!("ruby-{version}"), &[&format!("ruby={version}")], |_| {}).join("bin/ruby")
}

#[test]
#[ignore = "needs ruby"]
fn blocks_and_objects_count_under_the_line_that_made_them() {
    check_lines(SYSTEM_RUBY.as_ref(), &[]);
    run_script("ruby_line_is_named", &[]);
}

#[test]
#[ignore = "needs ruby"]
fn threads_fibers_and_the_collector_give_the_same_results() {
    check_stress(SYSTEM_RUBY.as_ref(), &[]);
}

#[test]
#[ignore = "needs micromamba"]
fn later_versions_are_read_also_with_yjit() {
    check_lines(&install("3.2"), &[]);
    for ruby in ["3.3", "3.4", "4.0"].map(install) {
        check_lines(&ruby, &[]);
        check_lines(&ruby, &["--yjit", "--yjit-call-threshold=2"]);
        check_stress(&ruby, &["--yjit", "--yjit-call-threshold=2"]);
    }
}

#[test]
fn an_unknown_version_gets_a_note_and_native_frames() {
    let profile = record(&["--exact"], super::build("future_ruby.c", &["-rdynamic"]), &[]);
    profile.outcome.says("Ruby 3.1 to 4.0");
    assert_eq!(profile.sum("rb_eval_string", "allocated"), (1, 1 << 20));
}

#[test]
#[ignore = "needs ruby"]
fn a_late_start_names_blocks_and_objects() {
    let (folder, mut service) =
        (scratch(), Service::start(preloaded(SYSTEM_RUBY).arg(input("grows.rb"))));
    let mut runner = mishim(["profile", "-o", "end", "--pid", &service.pid.to_string()]);
    let mut runner = runner.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap();
    assert!(eventually(|| {
        service.order('s');
        service.is_in_session()
    }));
    "soooo".chars().for_each(|order| service.order(order));
    let file = snapshot(runner.id(), &folder, "now");
    kill_process(Pid::from_child(&runner), Signal::TERM).unwrap();
    assert!(runner.wait().unwrap().success());
    let report = mishim(["report", "--metric=allocated", "--top=3"]).arg(file).succeeds();
    report.prints("grows.rb:4").prints("grows.rb:8");
    service.ends_well();
}

#[test]
#[ignore = "needs puma, ruby-sinatra and curl"]
fn a_leak_in_pumas_workers_is_the_first_row() {
    let server = WebServer::start("shop.ru", "puma -q -w 2 -t 2:2 -b unix://socket shop.ru");
    server.serve(400);
    let base = server.snapshot("base");
    server.serve(2500);
    let row = first_row(&mut growth(&server.snapshot("now"), &base));
    assert!(row.contains("  shop.ru:9 "), "{row}");
}
