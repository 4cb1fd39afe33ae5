//! Which rows a report shows, and what it says of them.

use std::path::{Path, PathBuf};

use super::{folded, json, orders, record, report, section, version_1};
use crate::support::{Run, compile, mishim, scratch, source};

#[test]
fn rows_show_their_file_and_line() {
    let summary = report(&version_1(), &[]).succeeds().stdout;
    let rows = section(&summary, "Top sites");
    assert!(rows[0].ends_with("orders.c:26  load_catalogue ← main"), "{summary}");
    for line in ["orders.c:19  total_up", "orders.c:20  total_up", "orders.c:12  make_line"] {
        assert!(rows.iter().any(|row| row.contains(line)), "{summary}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn rows_lead_with_the_users_code_at_any_optimisation() {
    for level in ["-O0", "-O2"] {
        let folder = scratch();
        let program = compile(&source("support/programs/local_names.cpp"), &["-g", level]);
        let profile = record(folder.path(), &program, &[]);
        let summary = report(&profile, &["--filter", "LOCAL_NAMES.cpp"]).succeeds().stdout;
        let rows = section(&summary, "Top sites");
        assert!(rows[0].ends_with("local_names.cpp:29  shop::take_order ← main"), "{summary}");
        assert!(rows[3].ends_with("#1} ← shop::parse ← main"), "{summary}");
        assert!(!summary.contains("std::"), "{summary}");
    }
}

#[test]
fn top_limits_every_list() {
    let summary = report(&version_1(), &["--top", "1"]).succeeds().stdout;
    for title in ["Top sites", "Short-lived", "Likely leaks"] {
        assert_eq!(section(&summary, title).len(), 1, "{summary}");
    }
    let two = || report(&version_1(), &["--top", "2"]);
    assert_eq!(folded(&mut two()), ["load_catalogue;xmalloc 1048576", "total_up 200000"]);
    assert_eq!(json(&mut two())["sites"].as_array().unwrap().len(), 2);
    two().arg("--format=pprof").exits_with(2).says("--top does not apply");
    report(&version_1(), &["--top", "0"]).exits_with(2);
}

#[test]
fn a_filter_keeps_the_stacks_through_any_of_its_texts() {
    let filtered = || report(&version_1(), &["--filter", "Take_Order", "--filter", "invoice"]);
    let stacks = ["print_invoices;xmalloc 30000", "take_order;make_line;xmalloc 48000"];
    assert_eq!(folded(&mut filtered()), stacks);
    assert_eq!(json(&mut filtered())["total"]["allocated"]["bytes"], 78000);
    filtered().succeeds().prints("Note: only stacks with 'Take_Order' or 'invoice'");
    report(&version_1(), &["--filter", "absent"]).exits_with(2).says("no stack has 'absent'");
}

fn sampled(folder: &Path, seed: u32, orders_taken: u32) -> PathBuf {
    let file = folder.join(format!("{seed}-{orders_taken}"));
    let mut runner = mishim(["profile", "--sample-bytes=32K", &format!("--seed={seed}"), "-o"]);
    runner.arg(&file).arg(orders(&["-g"])).arg(orders_taken.to_string()).succeeds();
    file
}

#[test]
fn no_row_has_a_margin_above_100_percent() {
    let (folder, mut left_out) = (scratch(), 0);
    for seed in 1..4 {
        let summary = report(&sampled(folder.path(), seed, 1000), &[]).succeeds().stdout;
        let rows = summary.lines().filter(|line| line.starts_with(' '));
        let margins = rows.filter_map(|row| row.split_once('±')?.1.split_once('%')?.0.parse().ok());
        assert!(margins.max().is_some_and(|margin: u32| margin <= 100), "{summary}");
        left_out += summary.matches("too few samples").count();
    }
    assert!(left_out > 0);
}

#[test]
fn what_a_killed_program_held_is_not_called_a_leak() {
    let folder = scratch();
    let file = folder.path().join("saved");
    let program = compile(&source("support/programs/killed.c"), &[]);
    let profile = |line: &str| {
        mishim(["profile", "--exact", "-o"])
            .arg(&file)
            .args(["sh", "-c", line])
            .arg(&program)
            .finishes()
    };
    let title = "In use when the process was killed by SIGKILL";
    assert!(!profile("exec $0").says(", killed by SIGKILL").says(title).stderr.contains("leak"));
    let summary = report(&file, &[]).succeeds().stdout;
    assert!(section(&summary, title)[0].contains("fill_cache"), "{summary}");
    assert_eq!(json(&mut report(&file, &[]))["processes"][1]["killed_by"], "SIGKILL");

    // Only its parent learns how a child ended.
    assert!(!profile("$0; true").says("was killed or called _exit").stderr.contains("leak"));
}

#[test]
fn the_gate_fails_only_above_its_limit() {
    let folder = scratch();
    let now = record(folder.path(), &orders(&["-g"]), &["1050"]);
    let gate = |limit, metric| {
        let mut command = report(&now, &["--fail-over", limit, "--metric", metric, "--base"]);
        command.arg(version_1());
        command
    };
    gate("5%", "live").succeeds().prints("+5.0%").says("+5.0%, within the limit of 5%");
    gate("4.9", "live").exits_with(1).prints("make_line").says("over the limit of 4.9%");
    gate("4.9%", "allocated").succeeds();
    assert_eq!(gate("0%", "count").arg("--format=json").exits_with(1).stdout.as_bytes()[0], b'{');
    for limit in ["-5%", "five", "nan", "5%%", ""] {
        gate(limit, "live").exits_with(2).says("such as 5%");
    }
    report(&now, &["--fail-over", "5%"]).exits_with(2).says("--base");
}

#[test]
fn the_gate_allows_for_sampling_error() {
    let folder = scratch();
    let base = sampled(folder.path(), 1, 10_000);
    let gate = |seed, orders_taken| {
        let now = sampled(folder.path(), seed, orders_taken);
        report(&now, &["--fail-over=0%", "--base"]).arg(&base).finishes()
    };
    for outcome in (2..6).map(|seed| gate(seed, 10_000)) {
        assert!(outcome.says("too near the limit").status.success(), "{outcome}");
    }
    assert_eq!(gate(6, 40_000).status.code(), Some(1));
}
