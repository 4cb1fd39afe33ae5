//! The counters, on a program whose every call is known.

use serde_json::{Value, json};

use crate::support::{Outcome, Run, compile, mishim, preloaded, program, run_counted, source};

fn count(settings: &[&str], arguments: &[&str]) -> (Outcome, Value) {
    let known_calls = program("known_calls");
    run_counted(settings.iter().chain(&[known_calls.to_str().unwrap()]).chain(arguments))
}

fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or_else(|| panic!("no {key} in {object}"))
}

#[track_caller]
fn assert_one_set(process: &Value) {
    let counted = ["allocations", "reallocations", "frees", "bytes_requested"]
        .map(|key| number(process, key));
    assert_eq!(counted, [1010, 1, 600, 157_000]);
    assert_eq!(
        process["size_classes"],
        json!([{"up_to": 128, "count": 1000}, {"up_to": 8192, "count": 10}])
    );
}

// The blocks for 100, 5,000 and 7,000 bytes.
const PEAK_OF_SET: u64 = 1000 * 112 + 9 * 5056 + 7040;
const LIVE_AFTER_SET: u64 = PEAK_OF_SET - 600 * 112;

#[test]
fn they_are_exact_however_the_process_ends() {
    for ending in ["return", "_exit", "kill"] {
        let (_, stats) = count(&["--start-after=0"], &[ending]);
        assert_eq!(
            (&stats["format"], &stats["processes"][0]["heap"]),
            (&json!(1), &json!("mimalloc"))
        );
        for counters in [&stats["total"], &stats["processes"][0]] {
            assert_one_set(counters);
            assert_eq!(number(counters, "live_bytes"), LIVE_AFTER_SET);
            assert_eq!(number(counters, "peak_live_bytes"), PEAK_OF_SET);
        }
    }
}

#[test]
fn they_are_exact_on_the_system_heap_and_across_the_late_start() {
    for (setting, heap) in [
        ("--heap=system", "system"),
        ("--start-after=1M", "system"),
        ("--start-after=50K", "mimalloc"),
    ] {
        let (_, stats) = count(&[setting], &["return"]);
        assert_eq!(stats["processes"][0]["heap"], heap);
        assert_one_set(&stats["total"]);
    }
}

#[test]
fn a_brief_peak_is_caught() {
    let (_, stats) = count(&["--start-after=0"], &["spike"]);
    assert_eq!(number(&stats["total"], "peak_live_bytes"), LIVE_AFTER_SET + (10 << 20) + 64);
}

#[test]
fn an_exec_begins_a_second_entry_for_the_same_process() {
    let (_, stats) = count(&[], &["exec"]);
    let [before, after] = &stats["processes"].as_array().unwrap()[..] else { panic!("{stats}") };
    assert_one_set(before);
    assert_one_set(after);
    assert_eq!(before["pid"], after["pid"]);
    assert!(after["command"].as_str().unwrap().ends_with("known_calls return"));
}

#[test]
fn a_forked_child_counts_its_own_calls_and_inherits_the_live_bytes() {
    let (_, stats) = count(&["--start-after=0"], &["forks", "1"]);
    let [parent, child] = &stats["processes"].as_array().unwrap()[..] else { panic!("{stats}") };
    assert_one_set(parent);
    assert_one_set(child);
    assert_eq!(child["parent"], parent["pid"]);
    assert_eq!(number(child, "live_bytes"), 2 * LIVE_AFTER_SET);
    assert_eq!(number(&stats["total"], "allocations"), 2020);
}

#[test]
fn threads_lose_no_count_and_keep_the_peak_within_its_bound() {
    let (_, stats) = count(&["--start-after=0"], &["threads", "40"]);
    let total = &stats["total"];
    assert_eq!(total["size_classes"][0], json!({"up_to": 128, "count": 41_000}));
    assert_eq!(number(total, "reallocations"), 41);
    let (live, bound) = (number(total, "live_bytes"), 5 * (64 << 10));
    let highest = live + 4 * (PEAK_OF_SET - LIVE_AFTER_SET);
    assert!((live..=highest + bound).contains(&number(total, "peak_live_bytes")), "{total}");
}

#[test]
fn threads_that_come_and_go_never_reach_the_limit() {
    let (_, stats) = count(&[], &["thread-churn", "5000"]);
    assert_eq!(stats["not_counted"], json!({"processes": 0, "threads": 0}));
    assert_eq!(stats["total"]["size_classes"][0]["count"], 6000);
}

#[test]
#[ignore = "needs limits that allow 4,200 threads"]
fn past_the_limit_on_threads_the_program_runs_on_and_the_loss_is_stated() {
    let (outcome, stats) = count(&[], &["threads-at-once", "4200"]);
    assert!(outcome.status.success());
    outcome.says("105 threads were not counted");
    assert_eq!(stats["total"]["size_classes"][0]["count"], 1000 + 4200 - 105);
}

#[test]
#[ignore = "slow: forks 16,400 times"]
fn past_the_limit_on_processes_the_program_runs_on_and_the_loss_is_stated() {
    let (outcome, stats) = count(&[], &["forks", "16400"]);
    assert!(outcome.status.success());
    outcome.says("17 processes were not counted");
    assert_eq!(stats["not_counted"]["processes"], 17);
}

#[test]
#[ignore = "needs root"]
fn a_program_executed_after_dropping_privileges_is_counted() {
    let (_, stats) = count(&[], &["drop-and-exec"]);
    assert_eq!(stats["processes"][1]["command"], "ls /");
    assert!(number(&stats["processes"][1], "allocations") > 0);
}

#[test]
fn the_summary_shows_counters_histogram_and_memory_within_80_columns() {
    let (outcome, _) = count(&["--stats", "--start-after=0"], &["return"]);
    for text in [
        "heap             mimalloc",
        "allocations      1,010",
        "up to 128 B",
        "peak memory",
        "huge pages",
    ] {
        outcome.says(text);
    }
    assert_eq!(outcome.stdout, "");
    assert!(outcome.stderr.lines().all(|line| line.chars().count() <= 80), "{outcome}");
}

#[test]
#[ignore = "needs a static libc"]
fn the_summary_says_when_the_shim_never_took_effect() {
    let unreachable = compile(&source("support/programs/known_calls.c"), &["-static"]);
    let (outcome, stats) = run_counted(["--stats", unreachable.to_str().unwrap(), "return"]);
    outcome.says("never took effect");
    assert_eq!((&stats["active"], &stats["processes"]), (&json!(false), &json!([])));
}

#[test]
fn a_bare_preload_prints_them_at_exit_in_each_process() {
    let outcome =
        preloaded(program("known_calls")).args(["forks", "1"]).env("MISHIM_STATS", "1").succeeds();
    for line in ["allocations      1,010\n", "frees            600\n", "up to 8 KiB      10\n"] {
        assert_eq!(outcome.stderr.matches(line).count(), 2, "{outcome}");
    }
}

#[test]
fn a_bare_preload_prints_them_although_the_program_closes_standard_error() {
    preloaded("ls").arg("/").env("MISHIM_STATS", "on").succeeds().says("allocations");
}

#[test]
fn a_stale_session_is_ignored() {
    let stale = mishim(["run", "--stats", "printenv", "MISHIM_SESSION"]).succeeds().stdout;
    for address in [stale.trim(), "1:0:0", "nonsense", &format!("{}:1:0", std::process::id())] {
        let outcome = preloaded(program("known_calls"))
            .arg("return")
            .env("MISHIM_SESSION", address)
            .succeeds();
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
fn a_bare_summary_that_nobody_reads_leaves_the_exit_status_alone() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    preloaded(program("known_calls"))
        .arg("return")
        .env("MISHIM_STATS", "1")
        .stderr(writer)
        .succeeds();
}

#[test]
fn a_bare_summary_does_not_call_the_programs_allocator_too_early() {
    let outcome = preloaded(program("late_allocator")).env("MISHIM_STATS", "1").succeeds();
    outcome.says("another malloc comes before the shim's");
}

#[test]
fn they_split_freed_memory_into_resident_and_returned() {
    let after_burst = program("after_burst");
    let mib = |settings: &[&str]| {
        let (outcome, stats) =
            run_counted(settings.iter().chain(&["--stats", after_burst.to_str().unwrap()]));
        outcome.says("still resident at the end").says("given back to the kernel");
        ["free_resident_bytes", "returned_bytes"]
            .map(|key| number(&stats["processes"][0], key) >> 20)
    };
    assert!(matches!(mib(&[]), [..=8, 190..=220]), "{:?}", mib(&[]));
    assert!(matches!(mib(&["--mimalloc=purge_delay=-1"]), [190..=220, 0]));
    let (_, stats) = count(&["--heap=system"], &["return"]);
    assert_eq!(stats["total"].get("returned_bytes"), Some(&Value::Null));
}
