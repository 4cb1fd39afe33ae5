use serde_json::json;

use super::{Fixture, mebibytes, text};
use crate::support::{Run, compile, program, source};

#[test]
fn peak_memory_is_each_commands_own() {
    let (fixture, holder) = (Fixture::new(), program("holds_memory"));
    let tiny = compile(&source("support/programs/malloc_by_address.c"), &["-static"]);
    let holds = |size| format!("{} {size}", text(&holder));
    fixture.compare("-r 2", &[&holds(64), &holds(8), text(&tiny)]);
    let expected = [64.0..68.0, 8.0..12.0, 0.1..1.0];
    for (runs, range) in
        fixture.column("memory_usage_byte").as_array().unwrap().iter().zip(expected)
    {
        assert!(
            runs.as_array().unwrap().iter().all(|run| range.contains(&mebibytes(run))),
            "{runs}"
        );
    }
    assert_eq!(fixture.column("tree_memory_byte"), json!([null, null, null]));
}

#[test]
fn a_trees_memory_is_that_of_its_processes_together() {
    let fixture = Fixture::new();
    // A sample is followed by a rest of a hundred times its cost, which is long on a busy machine.
    fixture
        .compare("--pair -r 1 -a system --", &[text(&program("holds_memory")), "24", "3", "4000"])
        .prints("Tree PSS");
    let together = mebibytes(&fixture.column("tree_memory_byte")[0]);
    assert!((72.0..80.0).contains(&together), "{together}");
    assert!((24.0..28.0).contains(&mebibytes(&fixture.column("memory_usage_byte")[0][0])));
}

#[test]
fn memory_that_a_child_borrows_is_counted_once() {
    let fixture = Fixture::new();
    fixture.compare("--pair -r 1 -a system --", &[text(&program("slow_vfork"))]);
    assert!((32.0..40.0).contains(&mebibytes(&fixture.column("peak_memory_byte")[0])));
}

#[test]
fn wall_time_covers_the_command() {
    let fixture = Fixture::new();
    fixture.compare("-r 1", &["sleep 0.1", "true"]);
    assert!(fixture.column("min")[0].as_f64().unwrap() >= 0.1);
}

#[test]
fn verdicts_follow_the_metric_and_its_direction() {
    let allocators = "-r 8 -a system:RATE=100 -a mishim:RATE=150,label=quick -a system:RATE=50 -a mishim:RATE=100";
    let (fixture, command) = (Fixture::new(), "echo rate $RATE >&2");
    let outcome = fixture.compare(allocators, &["--metric", "rate=rate (\\d+)", command]);
    outcome
        .prints("quick won: 1.50x")
        .prints("memory")
        .prints("RATE=150 mishim run -- sh -c 'echo rate");
    assert_eq!(
        fixture.column("verdict"),
        json!(["reference", "faster", "slower", "no-clear-difference"])
    );
    let over_third = fixture.column("speedup_over")[1][2]["low"].as_f64().unwrap();
    assert!((over_third - 3.0).abs() < 1e-9);

    fixture.compare(allocators, &["--metric", "rate:lower=rate (\\d+)", command]);
    assert_eq!(
        fixture.column("verdict"),
        json!(["reference", "slower", "faster", "no-clear-difference"])
    );
}

#[test]
fn a_candidate_that_changes_the_output_cannot_win() {
    let fixture = Fixture::new();
    let options = "-r 8 -a system:RATE=1 -a mishim:RATE=2 -a mishim:RATE=1 --metric rate=(\\d+)";
    fixture
        .compare(options, &["echo $RATE"])
        .prints("changed the output")
        .prints("No clear difference");
    assert_eq!(fixture.column("output_matches"), json!([true, false, true]));
    assert_eq!(fixture.document()["winner"], json!(null));
}

#[test]
fn output_that_varies_anyway_is_not_held_against_an_allocator() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 -a mishim", &["echo $$"]).prints("varies from run to run");
    assert_eq!(fixture.column("output_matches"), json!([null, null]));
}

#[test]
fn checked_files_and_exit_statuses_count_as_output() {
    let fixture = Fixture::new();
    let options =
        "-r 1 -i --check-file made -a system -a system:TEXT=a -a system:STATUS=3 -a mishim";
    fixture.compare(options, &["echo $TEXT > made; exit $STATUS"]);
    assert_eq!(fixture.column("output_matches"), json!([true, false, false, true]));
}

#[test]
fn large_output_is_hashed_and_not_held() {
    let fixture = Fixture::new();
    // The command reads the peak of its grandparent, the runner.
    let command =
        "head -c 200000000 /dev/zero; echo $LAST; read -r _ _ _ runner _ < /proc/$PPID/stat
        grep VmHWM /proc/$runner/status > peak";
    fixture.compare("-r 1 -a system:LAST=1 -a mishim:LAST=1", &[command]);
    let kibibytes: u64 = fixture.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kibibytes < 100_000, "{kibibytes}");
    assert_eq!(fixture.column("output_matches"), json!([true, true]));
}

#[test]
fn rounds_are_shuffled_and_their_figures_stay_aligned() {
    let fixture = Fixture::new();
    let command = "echo {x} >> order; wc -l < order >&2";
    fixture.compare("-r 12 --seed 7 -L x a,b,c --metric line=(\\d+)", &[command]);
    let metrics = fixture.column("metrics");
    let line = |result: usize, round: usize| {
        metrics[result]["line"]["values"][round].as_f64().unwrap() as usize
    };
    let first = (0..3).map(|result| line(result, 0)).min().unwrap();
    let mut places = std::collections::BTreeSet::new();
    for round in 0..12 {
        assert!((0..3).all(|result| (line(result, round) - first) / 3 == round));
        places.insert((line(0, round) - first) % 3);
    }
    assert_eq!(places.len(), 3);
}

#[test]
fn cpus_pins_the_command() {
    let fixture = Fixture::new();
    // SAFETY: sched_getcpu has no preconditions.
    let cpu = unsafe { libc::sched_getcpu() }.to_string();
    fixture.compare(
        "-r 1 -a mishim --cpus",
        &[&cpu, "grep Cpus_allowed_list /proc/self/status > cpus"],
    );
    assert_eq!(fixture.read("cpus").split_whitespace().last(), Some(&*cpu));
    fixture.command("--cpus 99999 true", &[]).exits_with(2).says("not available");
}
