//! Random sequences of every entry point, across threads, against a model.

mod model;
mod script;

use std::fs::{self, File};

use model::{Counters, Model, Returned};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use script::{Step, scripts};
use serde_json::Value;

use crate::support::{Run, mishim, program, read_json, scratch};

const COUNTED: &str = "--stats-json=stats.json";

struct Played {
    calls: Vec<(Step, Returned)>,
    /// The totals, if the flags asked for them.
    total: Option<Value>,
}

fn play(script: &[Step], flags: &[&str]) -> Played {
    let folder = scratch();
    let [input, stats] = ["script", "stats.json"].map(|name| folder.path().join(name));
    fs::write(&input, script.iter().map(|step| format!("{step:?}\n")).collect::<String>()).unwrap();
    let mut runner = mishim(["run"]);
    runner.args(flags).arg("--").arg(program("stress"));
    let outcome = runner.current_dir(&folder).stdin(File::open(input).unwrap()).succeeds();
    assert_eq!(outcome.stdout.lines().count(), script.len());
    Played {
        calls: script.iter().copied().zip(outcome.stdout.lines().map(Returned::parse)).collect(),
        total: flags.contains(&COUNTED).then(|| read_json(&stats)["total"].take()),
    }
}

/// Checks 24 scripts, and returns the share of their calls that mimalloc served.
fn check_scripts(seed: u64, flags: &[&str]) -> f64 {
    let start = play(&[], flags).total.as_ref().map(Counters::read).unwrap_or_default();
    let served = std::cell::RefCell::new(Vec::new());
    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&scripts(), |script| {
        let Played { calls, total } = play(&script, flags);
        let model = Model::after(start.clone(), &calls);
        if let Some(total) = total {
            assert_eq!(Counters::read(&total), model.counters);
            model.check_peak(total["peak_live_bytes"].as_u64().unwrap());
        }
        served.borrow_mut().extend(calls.iter().map(|(_, block)| block.is_from_mimalloc()));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    let served = served.into_inner();
    served.iter().filter(|&&by_mimalloc| by_mimalloc).count() as f64 / served.len() as f64
}

#[test]
fn blocks_match_the_model() {
    assert!(check_scripts(1, &["--start-after=0"]) > 0.3);
}

#[test]
fn blocks_match_the_model_across_the_start() {
    assert!(check_scripts(2, &["--start-after=8M"]) > 0.1);
}

#[test]
fn counters_match_the_model() {
    assert!(check_scripts(3, &["--start-after=0", COUNTED]) > 0.3);
}

#[test]
fn counters_match_the_model_across_the_start() {
    assert!(check_scripts(4, &["--start-after=8M", COUNTED]) > 0.1);
}

#[test]
fn counters_match_the_model_on_the_system_heap() {
    assert_eq!(check_scripts(5, &["--heap=system", COUNTED]), 0.0);
}
