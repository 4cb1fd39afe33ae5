//! Settings that change how much memory stays resident.

use std::process::Command;

use crate::support::{Run, case_window, command, mishim, program};

fn printed_mib(command: &mut Command) -> u64 {
    command.succeeds().stdout.trim().parse().unwrap()
}

fn after_burst(settings: &[&str]) -> Command {
    let mut runner = mishim(["run"]);
    runner.args(settings).arg("--").arg(program("after_burst")).envs([case_window()]);
    runner
}

#[test]
fn a_trim_threshold_keeps_freed_memory() {
    assert!(printed_mib(&mut after_burst(&[])) <= 64);
    assert!(printed_mib(after_burst(&[]).arg("keep")) >= 190);
}

#[test]
fn a_purge_delay_keeps_freed_memory() {
    for setting in ["--mimalloc=purge_delay=-1", "--mimalloc=purge_delay=600000"] {
        assert!(printed_mib(&mut after_burst(&[setting])) >= 190, "{setting}");
    }
    assert!(printed_mib(after_burst(&[]).env("MIMALLOC_PURGE_DELAY", "-1")) >= 190);
}

#[test]
#[ignore = "needs transparent huge pages and Linux 6.1"]
fn the_cases_can_stand_in_for_khugepaged() {
    assert!(printed_mib(command(program("after_burst")).arg("collapse")) >= 150);
}

#[test]
#[ignore = "needs transparent huge pages and glibc 2.35"]
fn huge_pages_never_overrides_the_advice_of_glibc() {
    let (program, tunables) =
        (program("huge_page_use"), [("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")]);
    assert!(printed_mib(command(&program).envs(tunables)) >= 64);
    // With a start this late, glibc serves every block.
    for start in ["--start-after=1M", "--start-after=1G"] {
        let mut runner = mishim(["run", "--huge-pages=never", start, "--"]);
        assert_eq!(printed_mib(runner.arg(&program).envs(tunables)), 0, "{start}");
    }
}
