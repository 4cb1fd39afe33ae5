//! `zone-model`. The zone's callbacks, promotion and the walk have unit tests of their own.

use serde_json::Value;

use crate::support::{Outcome, Run, WINDOW, mishim, preloaded, program, run_counted};

const ROUTES: [&str; 3] = ["checked", "zone-first", "zone-late"];
const LABEL: &str = "Linux model of zone dispatch; not a macOS measurement";

#[track_caller]
fn assert_used_both_heaps(outcome: &Outcome) {
    assert!(outcome.status.success(), "{outcome}");
    let in_window = |word| WINDOW.contains(&u64::from_str_radix(word, 16).unwrap());
    let found: Vec<_> = outcome.stdout.split_whitespace().map(in_window).collect();
    assert_eq!(found, [false, true], "{outcome}");
}

fn counted(route: &str) -> (Outcome, Value) {
    let program = program("zone_routes");
    let settings = ["--stats", "--start-after=64K", "--zone-model", route];
    let result = run_counted(settings.into_iter().chain(program.to_str()));
    assert_used_both_heaps(&result.0);
    result
}

#[test]
fn each_route_returns_every_block_to_its_own_heap() {
    for route in ROUTES {
        let mut runner = mishim(["run", "--start-after=64K", "--zone-model", route]);
        assert_used_both_heaps(&runner.arg(program("zone_routes")).finishes());
    }
}

#[test]
fn counters_are_the_same_on_each_route_and_name_it() {
    let (outcome, plain) = counted("off");
    assert!(!outcome.stderr.contains("zone model"), "{outcome}");
    assert!(plain["label"].is_null() && plain["processes"][0]["zone_model"].is_null());
    assert!(plain["total"]["frees"].as_u64().unwrap() >= 300_000);
    for route in ROUTES {
        let (outcome, stats) = counted(route);
        outcome.says(&format!("zone model       {route} (2 of 2 processes)")).says(LABEL);
        assert_eq!(stats["label"], LABEL);
        for process in 0..2 {
            let (found, expected) = (&stats["processes"][process], &plain["processes"][process]);
            assert_eq!(found["zone_model"], route);
            for key in ["allocations", "frees", "bytes_requested"] {
                assert_eq!(found[key], expected[key], "{route}: {key}");
            }
        }
    }
}

#[test]
fn a_run_that_never_reached_the_model_says_so() {
    let outcome = mishim(["run", "--stats", "--zone-model=zone-late", "true"]).succeeds();
    outcome.says("zone model       unused").says(LABEL);
}

#[test]
fn the_bare_library_labels_its_summary() {
    let variables =
        [("MISHIM_ZONE_MODEL", "Zone First"), ("MISHIM_STATS", "1"), ("MISHIM_START_AFTER", "64K")];
    let outcome = preloaded(program("zone_routes")).envs(variables).finishes();
    assert_used_both_heaps(&outcome);
    outcome.says(&format!("zone-first ({LABEL})"));
}

#[test]
fn macos_mode_is_refused_with_its_counterpart() {
    mishim(["run", "--macos-mode=zone", "true"]).exits_with(2).says("zone-model");
}
