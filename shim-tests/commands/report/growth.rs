//! Snapshots of one run, set against each other.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;

use super::page::browse;
use super::{json, report, section, version_1};
use crate::support::{Run, compile, mishim, scratch, source};

/// Four of them, with 4 MB leaked between each two.
fn snapshots(folder: &Path) -> Vec<PathBuf> {
    let mut runner = mishim(["profile", "--sample-bytes=64K", "--seed=1", "-o"]);
    runner.arg(folder.join("app.profile"));
    runner.arg(compile(&source("support/programs/leaks_in_steps.c"), &["-g"]));
    let mut runner =
        runner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = runner.stdin.take().unwrap();
    let mut pids = BufReader::new(runner.stdout.take().unwrap()).lines();
    let files: Vec<_> =
        (8..12).map(|number| folder.join(format!("app.{number}.profile"))).collect();
    for file in &files {
        mishim(["snapshot", &pids.next().unwrap().unwrap(), "-o"]).arg(file).succeeds();
        writeln!(input).unwrap();
    }
    drop(input);
    assert!(runner.wait().unwrap().success());
    files
}

#[test]
fn two_snapshots_rank_by_growth_and_a_steady_cache_adds_no_error() {
    let folder = scratch();
    let files = snapshots(folder.path());
    let between = |arguments: &[&str]| {
        let mut command = report(&files[1], arguments);
        command.arg("--base").arg(&files[0]);
        command
    };
    let text = between(&[]).succeeds().stdout;
    let rows = section(&text, "Largest growth in bytes live");
    assert!(rows.len() == 1 && rows[0].ends_with("leaks_in_steps.c:20  remember"), "{text}");

    // As independent samples, two caches of 100 MB would hide 4 MB in an error of 7 MB.
    between(&["--fail-over=1%"]).exits_with(1).says("over the limit");
    between(&["--fail-over=10%"]).succeeds().says("within the limit");

    let all = json(&mut between(&[]));
    assert_eq!((&all["metric"], all.get("series")), (&json!("live"), None));
    let figure = |key: &str| all["changes"][0][key].as_f64().unwrap();
    assert!((figure("change") - 4e6).abs() < 2.0 * figure("change_error"), "{}", all["changes"]);
    between(&["--pid", &all["processes"][0]["pid"].to_string()]).succeeds().prints("remember");

    let alone = report(&files[1], &[]).succeeds();
    assert!(!alone.prints("live now").stdout.contains("Likely leaks"), "{alone}");
}

#[test]
fn a_series_is_found_beside_its_base_or_named() {
    let folder = scratch();
    let files = snapshots(folder.path());
    let stranger = folder.path().join("app.7.profile");
    std::fs::copy(version_1(), &stranger).unwrap();
    std::fs::write(folder.path().join("app.6.profile"), "half a file").unwrap();

    let found = report(&files[3], &["--base"]).arg(&files[0]).succeeds();
    let row = section(&found.prints("over 4 snapshots").stdout, "Largest growth")[0];
    let curve: Vec<_> = row.chars().filter(|bar| ('▁'..='█').contains(bar)).collect();
    assert!(curve.len() == 4 && curve.is_sorted_by(|a, b| a < b), "{found}");
    let named = report(&stranger, &[]).args(files.iter().rev()).succeeds();
    assert_eq!(named.says("left out 1 of the files").stdout, found.stdout);

    let series = &json(report(&files[3], &["--base"]).arg(&files[1]))["series"];
    assert_eq!(series["times_ns"].as_array().unwrap().len(), 3);
    assert_eq!(series["sites"][0]["function"], "remember");
    report(&files[0], &[]).arg(&stranger).exits_with(2).says("snapshots of one run");
}

#[test]
fn what_an_exit_frees_does_not_hide_the_growth_before_it() {
    let folder = scratch();
    let files = snapshots(folder.path());
    let end = |flags| report(&folder.path().join("app.profile"), flags).arg(&files[0]).succeeds();
    end(&["--base"]).prints("this is its last snapshot").prints("over 4 snapshots");
    end(&["--metric=live", "--base"]).prints("has exited").prints("over 5 snapshots");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_draws_each_sites_growth() {
    let folder = scratch();
    let files = snapshots(folder.path());
    let steps = r##"
        const drawn = () => [all("#growth polyline").length, all("#growth circle").length];
        const seen = { live: drawn(), legend: one("#growth-legend").textContent.split(" +")[0] };
        all("#metrics button")[0].click();
        return { ...seen, allocated: drawn() };
    "##;
    let expected =
        json!({"live": [1, 4], "legend": "remember leaks_in_steps.c:20", "allocated": [2, 8]});
    assert_eq!(browse(report(&files[0], &[]).args(&files[1..]), steps), expected);
}
