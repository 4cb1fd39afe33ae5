//! Where a program's CPU time goes under mishim, by `perf`. It bounds what an allocator can still win.

use std::process::Stdio;

use anyhow::{Result, ensure};

use super::record::{CpuShares, rounded};
use super::work_dir::{WorkDir, output_of};

/// What starts, loads or times the program.
const BYSTANDERS: [&str; 6] =
    ["mishim", "tree-stopwatch", "setpriv", "pgbench", "pg_isready", "wrk"];
/// The ways into the kernel's paging.
const PAGING: [&str; 8] = [
    "exc_page_fault",
    "do_mem_abort",
    "sys_madvise",
    "sys_mincore",
    "sys_munmap",
    "sys_mremap",
    "sys_brk",
    "exit_mmap",
];
/// glibc serves the first blocks, and the largest.
const GLIBCS_HEAP: [&str; 5] = ["malloc", "cfree", "_int_malloc", "_int_free", "sysmalloc"];

/// Samples the runner with these arguments, and all that it starts.
pub fn measure(work: &WorkDir, arguments: &[String]) -> Result<CpuShares> {
    let data = tempfile::tempdir()?;
    // Only root may sample the kernel.
    let perf = |action| {
        let mut perf = WorkDir { user: None, ..work.clone() }.command("perf");
        perf.args([action, if action == "record" { "-o" } else { "-i" }])
            .arg(data.path().join("data"));
        perf
    };
    let mut record = perf("record");
    record.args(["-N", "-e", "cpu-clock", "-F", "2000", "-g", "--kernel-callchains", "--"]);
    if let Some((user, group)) = work.user {
        record.args([
            "setpriv",
            "--clear-groups",
            &format!("--reuid={user}"),
            &format!("--regid={group}"),
        ]);
    }
    output_of(record.arg(work.runner()).args(arguments).stdout(Stdio::null()))?;
    let stacks = output_of(perf("script").args(["-F", "comm,ip,sym,dso"]))?;
    let leaves = output_of(perf("script").args(["-G", "-F", "comm,ip,sym,dso"]))?;
    let is_programs = |sample: &&str| {
        sample.split_whitespace().next().is_some_and(|name| !BYSTANDERS.contains(&name))
    };
    let is_allocator = |leaf: &&str| {
        leaf.contains("libmishim")
            || leaf
                .split_whitespace()
                .any(|word| GLIBCS_HEAP.contains(&word.split('@').next().unwrap_or(word)))
    };
    let is_paging = |stack: &&str| PAGING.iter().any(|entry| stack.contains(entry));
    let total = leaves.lines().filter(is_programs).count();
    ensure!(total > 0, "perf took no sample");
    let share = |count: usize| rounded(count as f64 / total as f64);
    Ok(CpuShares {
        allocator: share(leaves.lines().filter(is_programs).filter(is_allocator).count()),
        paging: share(stacks.split("\n\n").filter(is_programs).filter(is_paging).count()),
    })
}
