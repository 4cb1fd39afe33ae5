//! The `fault-ahead` boost. It needs two CPUs and transparent huge pages.

use crate::support::{RUNNER, Run, command, mishim, program, run_counted};

const BOOST: &str = "--boost=fault-ahead";

fn grow_and_then(action: &str) -> String {
    mishim(["run", BOOST, "--"]).arg(program("steady_growth")).arg(action).succeeds().stdout
}

fn outcome(arguments: &[&str]) -> serde_json::Value {
    let (_, stats) = run_counted([BOOST].iter().chain(arguments));
    stats["processes"].as_array().unwrap().last().unwrap()["boosts"]["fault-ahead"].clone()
}

#[test]
#[ignore = "needs two CPUs and transparent huge pages"]
fn a_growing_heap_is_faulted_in_ahead_but_not_far_ahead() {
    let shapes = program("heap_shapes");
    let arguments = [shapes.to_str().unwrap(), "dense", "512", "256"];
    let (boosted, stats) = run_counted([BOOST].iter().chain(&arguments));
    let report = &stats["processes"][0]["boosts"]["fault-ahead"];
    assert_eq!(report["outcome"], "applied");
    assert!(report["amount"].as_u64().unwrap() >= 2 << 20);

    let resident = |text: &str| {
        serde_json::from_str::<serde_json::Value>(text).unwrap()["resident"].as_u64().unwrap()
    };
    let plain = mishim(["run", "--"]).args(arguments).succeeds();
    assert!(resident(&boosted.stdout) <= resident(&plain.stdout) + 12);
}

#[test]
#[ignore = "needs two CPUs and transparent huge pages"]
fn its_thread_is_gone_after_each_change_of_privileges_and_when_idle() {
    for action in ["setuid", "raw-setgid", "unshare", "no-new-privileges", "idle"] {
        assert_eq!(grow_and_then(action), "2 while growing, 1 afterwards\n", "{action}");
    }
}

#[test]
#[ignore = "needs two CPUs and transparent huge pages"]
fn its_thread_disturbs_no_signal_fork_exec_or_exit() {
    for action in ["signal", "fork", "exec", "pthread_exit"] {
        assert!(grow_and_then(action).starts_with("2 while growing"), "{action}");
    }
}

#[test]
#[ignore = "needs transparent huge pages and taskset"]
fn it_is_skipped_on_one_cpu() {
    let growth = program("steady_growth");
    let pinned = command("taskset")
        .args(["-c", "0", RUNNER, "run", "--stats", BOOST, "--"])
        .arg(growth)
        .arg("nothing")
        .succeeds();
    pinned.prints("1 while growing").says("skipped: only one CPU");
}

#[test]
fn it_is_skipped_for_a_small_heap_and_without_huge_pages() {
    let shapes = program("heap_shapes");
    let shapes = shapes.to_str().unwrap();
    assert_eq!(outcome(&[shapes, "dense", "512", "16"])["outcome"], "heap-small");
    assert_eq!(
        outcome(&["--huge-pages=never", shapes, "dense", "512", "96"])["outcome"],
        "no-huge-pages"
    );
    assert_eq!(outcome(&[shapes, "disabled", "512", "96"])["outcome"], "no-huge-pages");
}
