//! The numbers in a profile. Sampled runs fix the seed, so that no estimate fails by chance.

use serde_json::{Value, json};

use super::{Recorded, build, list, record, record_any_ending};

const MIB: u64 = 1 << 20;
const EXACT: &[&str] = &["--exact"];
const SAMPLED: &[&str] = &["--sample-bytes=64K", "--seed=1"];
const EQUAL_SITES: [(&str, u64); 5] = [
    ("kept_64", 64),
    ("temporary_64", 64),
    ("temporary_16", 16),
    ("temporary_1024", 1024),
    ("temporary_1000000", 1_000_000),
];
const BYTES_OF_EACH: u64 = 256_000_000;

fn heap(options: &[&str], arguments: &[&str]) -> Recorded {
    record(options, build("profile_heap.c", &[]), arguments)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn equal_sites_are_estimated_within_seven_percent() {
    for heap in ["--heap=mimalloc", "--heap=system"] {
        let profile = record(&[SAMPLED, &[heap]].concat(), build("equal_sites.c", &["-g"]), &[]);
        for (site, size) in EQUAL_SITES {
            let (count, bytes) = profile.sum(site, "allocated");
            for estimate in [bytes, count * size] {
                assert!(estimate.abs_diff(BYTES_OF_EACH) < BYTES_OF_EACH * 7 / 100, "{site}");
            }
            assert_eq!(profile.sum(site, "live").1, if site == "kept_64" { bytes } else { 0 });
        }
    }
}

#[test]
fn equal_sites_are_exact_on_request() {
    let profile = record(EXACT, build("equal_sites.c", &["-g"]), &[]);
    for (site, size) in EQUAL_SITES {
        let all = (BYTES_OF_EACH / size, BYTES_OF_EACH);
        assert_eq!(profile.sum(site, "allocated"), all);
        assert_eq!(profile.sum(site, "live"), if site == "kept_64" { all } else { (0, 0) });
        assert_eq!(profile.site(site)["allocated"]["bytes_error"], 0);
    }
}

#[test]
fn estimates_have_no_bias_and_the_error_that_they_claim() {
    const RUNS: u64 = 40;
    let in_margins = |seed: u64| {
        let options = ["--sample-bytes=64K", &format!("--seed={seed}")];
        let profile = heap(&options, &["churn", "200000"]);
        let allocated = &profile.site("brief")["allocated"];
        (number(&allocated["bytes"]) as f64 - 2e7) / number(&allocated["bytes_error"]) as f64
    };
    // A 95% margin is two standard errors.
    let misses: Vec<_> = (0..RUNS).map(|seed| 1.96 * in_margins(seed)).collect();
    let mean = misses.iter().sum::<f64>() / RUNS as f64;
    let spread = (misses.iter().map(|miss| miss * miss).sum::<f64>() / RUNS as f64).sqrt();
    assert!(mean.abs() < 0.6 && (0.6..1.4).contains(&spread), "{misses:?}");
}

#[test]
fn the_peak_the_end_and_the_way_between_are_recorded() {
    for options in [EXACT, SAMPLED] {
        let profile = heap(options, &["phases"]);
        let sites = ["early", "kept", "at_peak", "brief", "slow"];
        let of_each = |figure| sites.map(|site| profile.sum(site, figure).1);
        assert_eq!(of_each("peak"), [0, 10 * MIB, 50 * MIB, 0, 0]);
        assert_eq!(of_each("live"), [0, 10 * MIB, 0, 0, 0]);

        // Usable sizes are up to a quarter more than was asked for.
        let near = |bytes: u64, mib: u64| (mib * MIB..=mib * MIB * 5 / 4).contains(&bytes);
        let process = &profile.processes()[0];
        let column = |key: &str| -> Vec<_> {
            list(&process["timeline"]).iter().map(|point| number(&point[key])).collect()
        };
        let (times, sizes) = (column("time_ns"), column("live_bytes"));
        assert!(near(number(&process["peak_bytes"]), 60), "{process}");
        assert_eq!(*sizes.iter().max().unwrap(), process["peak_bytes"]);
        assert!(near(*sizes.last().unwrap(), 10), "{process}");
        assert!(times.is_sorted() && *times.last().unwrap() > 80_000_000, "{process}");
    }
}

#[test]
fn lifetimes_tell_brief_blocks_from_slow_ones() {
    let profile = heap(EXACT, &["phases"]);
    let lifetimes = |site| list(&profile.site(site)["lifetimes_ns"]);
    let brief = lifetimes("brief").iter().filter(|bar| number(&bar["high"]) <= 1 << 20);
    assert!(brief.map(|bar| number(&bar["count"])).sum::<u64>() > 190_000);
    let [slow] = lifetimes("slow") else { panic!("{}", profile.site("slow")) };
    assert!(number(&slow["high"]) > 30_000_000);
    assert!(number(&slow["low"]) < number(&profile.report["duration_ns"]));
    assert!(lifetimes("kept").is_empty());
}

#[test]
fn every_allocating_call_is_followed() {
    for heap_option in ["--start-after=0", "--heap=system"] {
        let profile = heap(&["--exact", heap_option], &["family"]);
        let sites = ["early", "grown", "zeroed", "aligned", "brief", "slow"];
        let of_each = |figure| sites.map(|site| profile.sum(site, figure));
        assert_eq!(of_each("allocated"), [100, 5000, 300, 512, 0, 70].map(|size| (1, size)));
        assert_eq!(of_each("live"), [(0, 0), (1, 5000), (1, 300), (0, 0), (0, 0), (0, 0)]);
        assert_eq!(profile.site("zeroed")["sizes"], json!([{"low": 300, "high": 300, "count": 1}]));
    }
}

#[test]
fn blocks_are_followed_from_one_thread_to_another() {
    let exact = heap(EXACT, &["threads"]);
    assert_eq!(exact.sum("in_thread", "allocated"), (200_000, 40_000_000));
    assert_eq!(exact.sum("in_thread", "live"), (1, 200));

    // One block stays, and a sample stands for 21. The bound on the total is 20 standard errors.
    let sampled = heap(&["--sample-bytes=4K"], &["threads"]);
    assert!(sampled.sum("in_thread", "allocated").0.abs_diff(200_000) < 40_000);
    assert!(sampled.sum("in_thread", "live").0 <= 21);
}

#[test]
fn a_child_is_not_blamed_for_what_it_inherits() {
    for options in [EXACT, SAMPLED] {
        let profile = heap(options, &["forks"]);
        assert_eq!(profile.sum("kept", "live"), (1, 30 * MIB));
        assert_eq!(profile.sum("in_child", "peak"), (2, 20 * MIB));
        let [parent, child, replaced, replacement] = profile.processes() else {
            panic!("{}", profile.report["processes"])
        };
        assert_eq!((&child["parent"], &child["ending"]), (&parent["pid"], &json!("ended")));
        assert_eq!(replaced["pid"], replacement["pid"]);
        assert_eq!(replaced["ending"], "replaced");
        for process in [child, replaced] {
            assert!((9 * MIB..15 * MIB).contains(&number(&process["peak_bytes"])), "{process}");
        }
    }
}

#[test]
fn the_profile_survives_any_ending() {
    use std::os::unix::process::ExitStatusExt;
    for signal in [0, libc::SIGSEGV, libc::SIGKILL] {
        let arguments = ["signal", &signal.to_string()];
        let profile = record_any_ending(&[], build("profile_heap.c", &[]), &arguments);
        assert_eq!(profile.sum("kept", "live"), (1, 40 * MIB));
        let status = profile.outcome.status;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        assert_eq!(code, Some(if signal == 0 { 7 } else { 128 + signal }));
    }
}

#[test]
fn full_tables_lose_stacks_but_no_count() {
    let whole = heap(EXACT, &["branches"]);
    assert_eq!(whole.sites_in("kept").len(), 1 << 14);
    let cramped = heap(&["--exact", "--table-size=128K"], &["branches"]);
    assert!((1..1 << 14).contains(&cramped.sites_in("kept").len()));
    assert_eq!(cramped.report["total"]["allocated"], whole.report["total"]["allocated"]);
    cramped.outcome.says("--table-size");
}

#[test]
fn blocks_beyond_the_limit_are_reported_as_not_followed() {
    let profile = heap(&["--exact", "--table-size=128K"], &["hoard"]);
    let untracked = number(&profile.processes()[0]["untracked"]["count"]);
    assert!(untracked > 0);
    assert_eq!(profile.sum("kept", "live").0 + untracked, 20_000);
}

#[test]
fn a_run_ten_times_as_long_saves_no_more() {
    let [short, long] = ["2000000", "20000000"].map(|rounds| heap(SAMPLED, &["churn", rounds]));
    assert!(long.sum("brief", "allocated").0 > 9 * short.sum("brief", "allocated").0);
    // Only the timeline differs, which has between 128 and 256 slices.
    assert!(long.file_bytes < short.file_bytes + 4096, "{} {}", short.file_bytes, long.file_bytes);
}

#[test]
fn errno_and_the_floating_point_flags_are_untouched() {
    assert!(heap(SAMPLED, &["state"]).sum("brief", "allocated").0 > 0);
}
