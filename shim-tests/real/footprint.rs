//! Stock interpreters keep the memory promise.

use super::maps_mimalloc;
use crate::support::{Outcome, Run, command, mishim, source};

/// The script prints its /proc/self/status and /proc/self/maps.
fn keeps_the_promise(interpreter: &str, script: &str) {
    let script = source(&format!("real/inputs/{script}"));
    let resident_kib = |outcome: &Outcome| -> u64 {
        let (_, rest) = outcome.stdout.split_once("VmRSS:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    let on_glibc = resident_kib(&command(interpreter).arg(&script).succeeds());
    let outcome = mishim(["run", "--", interpreter]).arg(&script).succeeds();
    assert!(maps_mimalloc(&outcome.stdout), "{outcome}");
    let ours = resident_kib(&outcome);
    assert!(ours <= on_glibc * 5 / 4 + (64 << 10), "{ours} KiB, against {on_glibc} on glibc");
}

#[test]
#[ignore = "needs Perl"]
fn perl_holds_barely_used_read_buffers() {
    keeps_the_promise("perl", "read_buffers.pl");
}

#[test]
#[ignore = "needs Python"]
fn python_pool_threads_sleep() {
    keeps_the_promise("/usr/bin/python3", "sleeping_pool.py");
}
