//! `mishim doctor --pid`.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{found, ids, report};
use crate::support::{Run, command, mishim, preloaded, program};

const MIB: u64 = 1 << 20;

/// The report on a hold_heap process once it is ready, and its /proc/PID/smaps_rollup.
fn examine(holder: &mut Command) -> (Value, String) {
    let mut child = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    let report = report(&mut mishim(["doctor", "--json", "--pid", &child.id().to_string()]));
    let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", child.id())).unwrap();
    assert!(child.wait().unwrap().success());
    (report, rollup)
}

fn holder(arguments: &[&str]) -> Command {
    let mut holder = preloaded(program("hold_heap"));
    holder.args(arguments);
    holder
}

fn state(report: &Value) -> [bool; 2] {
    ["loaded", "in_use"].map(|key| report[key].as_bool().unwrap())
}

#[test]
fn a_heap_in_use_is_measured() {
    let (report, rollup) = examine(holder(&["48"]).env("MISHIM_HUGE_PAGES", "always"));
    assert_eq!(state(&report), [true, true]);
    let bytes = |part: &str, key: &str| report[part][key].as_u64().unwrap();
    assert!((46 * MIB..64 * MIB).contains(&bytes("heap", "resident_bytes")), "{report:#}");
    assert!(bytes("other_memory", "resident_bytes") < 8 * MIB, "{report:#}");
    // The kernel may give any number of huge pages, and may add more between the two readings.
    let line = rollup.lines().find(|line| line.starts_with("AnonHugePages:")).unwrap();
    let kernel = line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024;
    let ours = bytes("heap", "huge_bytes") + bytes("other_memory", "huge_bytes");
    assert!(ours.abs_diff(kernel) <= 16 * MIB, "{kernel}: {report:#}");
}

#[test]
fn loaded_is_not_the_same_as_in_use() {
    let small = examine(&mut holder(&["0"])).0;
    assert_eq!((state(&small), ids(&small)[0]), ([true, false], "not-started"));
    let system = examine(holder(&["8"]).env("MISHIM_HEAP", "system")).0;
    assert_eq!((state(&system), ids(&system)[0]), ([true, false], "system-heap"));
}

#[test]
fn what_is_said_of_a_limit_is_what_the_shim_does() {
    for (mebibytes, in_use) in [(500, false), (530, true)] {
        let script = format!("ulimit -v {} && exec \"$0\" 8", mebibytes * 1024);
        let report = examine(preloaded("sh").args(["-c", &script]).arg(program("hold_heap"))).0;
        assert_eq!(state(&report), [true, in_use]);
        let cause = found(&report, "address-space-limit", "cause");
        assert_eq!(cause.contains("stay on glibc's heap"), !in_use, "{cause}");
    }
}

#[test]
fn a_process_without_the_shim_is_told_why() {
    let plain = examine(command(program("hold_heap")).arg("8")).0;
    assert_eq!((state(&plain), ids(&plain)[0]), ([false, false], "not-preloaded"));
    let lost =
        examine(holder(&["0"]).env("LD_PRELOAD", "/gone/libmishim.so").stderr(Stdio::null())).0;
    assert!(found(&lost, "load-failed", "cause").contains("/gone/libmishim.so"));
}

#[test]
#[ignore = "needs transparent huge pages"]
fn a_process_that_switched_huge_pages_off_is_named() {
    let report = examine(holder(&["16", "no-thp"]).env("MISHIM_HUGE_PAGES", "always")).0;
    assert_eq!(report["heap"]["huge_bytes"], 0);
    assert_eq!(ids(&report), ["huge-pages-disabled"]);
}

#[test]
fn a_pid_that_is_no_process_is_an_error() {
    mishim(["doctor", "--pid", "4294967295"]).exits_with(125).says("there is no process");
    mishim(["doctor", "--pid", "0"]).exits_with(2);
}
