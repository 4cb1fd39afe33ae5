//! The aarch64 Linux build, run under qemu-user with each page size.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::runner_for;
use crate::support::cases::{Case, allocator_of, case_names, passed};
use crate::support::{Outcome, Run, command, program, read_json, scratch, window_near};

// The cases whose names start with these. Most others need what qemu-user does not emulate: seccomp,
// resource limits, `exec`, or the program's own figures in /proc.
const CONTRACT: &[&str] = &[
    "aligned_family",
    "allocate_before",
    "blocks_cross",
    "calloc_after_any",
    "deepbind_plugin_frees",
    "errno_kept_by",
    "errno_set",
    "huge_alignment",
    "libc_handle",
    "libc_prefixed",
    "memalign",
    "realloc_between",
    "realloc_to_zero",
    "small_block",
    "usable_size",
    "zero_size",
];
/// Not `fork_while_threads`: even with glibc's allocator, qemu aborts or hangs when a child that
/// was forked among running threads starts one.
const FORK: &[&str] = &["first_allocation", "fork_handler", "fork_while_stdio", "fork_without"];

static LIBRARY: LazyLock<String> =
    LazyLock::new(|| Machine(4096).runner().arg("lib").succeeds().stdout.trim_end().into());

/// An emulated machine with pages of this size.
#[derive(Clone, Copy)]
struct Machine(usize);

impl Machine {
    /// The words that run a program there with these variables, which qemu itself does not get.
    fn prefix(self, variables: &[&str]) -> Vec<OsString> {
        // glib's own allocator can deadlock in qemu when a program with threads forks, and only
        // SIGKILL ends a qemu that has hung.
        let qemu = "env -u LD_PRELOAD G_SLICE=always-malloc timeout -s KILL 120 qemu-aarch64 -p";
        let page = self.0.to_string();
        // With larger pages, qemu refuses system calls on the spare end of the loader's data, from
        // which the loader allocates. Copying a page of text moves it on to fresh memory.
        let padding = format!("GLIBC_TUNABLES={}", "x".repeat(self.0));
        let variables = variables.iter().copied().chain([&*padding]);
        let variables = variables.flat_map(|variable| ["-E", variable]);
        qemu.split(' ').chain([&*page]).chain(variables).map(Into::into).collect()
    }

    fn preloading(self, variables: &[&str]) -> Vec<OsString> {
        self.prefix(&[&[&*format!("LD_PRELOAD={}", *LIBRARY)], variables].concat())
    }

    fn command(self, program: &Path) -> Command {
        prefixed(&self.prefix(&[]), program)
    }

    fn preloaded(self, variables: &[&str], program: &Path) -> Command {
        prefixed(&self.preloading(variables), program)
    }

    fn runner(self) -> Command {
        self.command(&runner_for("aarch64-unknown-linux-gnu"))
    }

    /// The bounds of mimalloc's addresses, as the cases want them. It also checks the page size.
    fn window(self) -> String {
        let shape = self.command(&program("machine_shape")).succeeds().stdout;
        let (page, stack) = shape.trim().split_once(' ').unwrap();
        assert_eq!(page, self.0.to_string(), "this qemu cannot change the page size");
        let window = window_near(stack.parse().unwrap());
        format!("{:x}-{:x}", window.start, window.end)
    }

    /// An emulated runner cannot execute an Arm program, so it starts a second qemu for that.
    fn run_counted(self, settings: &[&str], name: &str) -> (Outcome, Value) {
        let folder = scratch();
        let file = folder.path().join("stats.json");
        let mut runner = self.runner();
        runner.args(["run", "--stats", "--stats-json"]).arg(&file).args(settings).arg("--");
        (runner.args(self.preloading(&[])).arg(program(name)).succeeds(), read_json(&file))
    }

    fn passes(self, families: &[&str]) {
        let (window, all) = (self.window(), case_names("compat"));
        for family in families {
            assert!(
                all.iter().any(|name| name.starts_with(family)),
                "no case starts with {family}"
            );
        }
        let chosen = all.iter().filter(|name| families.iter().any(|start| name.starts_with(start)));
        let failures: Vec<_> = chosen.flat_map(|name| self.failures_of(name, &window)).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }

    /// Runs a case without counters and with them.
    fn failures_of(self, name: &str, window: &str) -> Vec<String> {
        let case = Case::build("compat", name);
        let try_with = |stats| {
            let (prefix, folder) = (self.preloading(&["MISHIM_START_AFTER=0", stats]), scratch());
            let outcome =
                case.command(&prefix, folder.path()).env("CASE_WINDOW", window).finishes();
            let used_shim = allocator_of(&outcome) == Some(Path::new(&*LIBRARY));
            (!(passed(&outcome) && used_shim)).then(|| format!("{name}, {stats}\n{outcome}"))
        };
        ["MISHIM_STATS=0", "MISHIM_STATS=1"].into_iter().filter_map(try_with).collect()
    }

    fn counts_exactly(self) {
        let (outcome, stats) = self.run_counted(&["--start-after=0"], "known_counts");
        let [parent, child] = &stats["processes"].as_array().unwrap()[..] else {
            panic!("expected two processes\n{outcome}");
        };
        let keys = ["allocations", "reallocations", "frees", "bytes_requested", "live_bytes"];
        // A block of a round size gets 64 bytes more.
        let expected = [1001, 1000, 1000, 8_000_000 + (1 << 20), (1 << 20) + 64];
        assert_eq!(keys.map(|key| child[key].clone()), expected, "{outcome}");
        // glibc allocates a little for each thread.
        let of_3000_bytes = serde_json::json!({"up_to": 4096, "count": 4000});
        assert!(parent["size_classes"].as_array().unwrap().contains(&of_3000_bytes), "{outcome}");
        assert_eq!(parent["reallocations"], 4000);
        assert!(parent["heap"] == "mimalloc" && child["heap"] == "mimalloc", "{outcome}");
    }

    /// The bytes advised for huge pages while a heap fills. qemu ignores the advice, but logs it.
    fn advised_for_heap_of(self, mebibytes: usize) -> usize {
        let mut qemu = self.preloaded(&["MISHIM_START_AFTER=0"], &program("hold_heap"));
        let log = qemu.arg(mebibytes.to_string()).env("QEMU_STRACE", "1").succeeds().stderr;
        assert!(log.contains("madvise("), "the shim gave no advice at all\n{log}");
        let huge_bytes = |call: &str| match call.split([',', ')']).collect::<Vec<_>>()[..] {
            [_, bytes, "14" | "MADV_HUGEPAGE", ..] => Some(bytes.parse::<usize>().unwrap()),
            _ => None,
        };
        log.split("madvise(").skip(1).filter_map(huge_bytes).sum()
    }

    fn starts_late_and_frees_through_zones(self) {
        let settings = ["--start-after=64K", "--zone-model=zone-late"];
        let (outcome, stats) = self.run_counted(&settings, "zone_routes");
        assert_eq!(stats["processes"][0]["zone_model"], "zone-late", "{outcome}");
    }
}

fn prefixed(prefix: &[OsString], program: &Path) -> Command {
    let mut command = command(&prefix[0]);
    command.args(&prefix[1..]).arg(program);
    command
}

macro_rules! on_each_machine {
    ($($machine:ident = $page:literal),*) => {$(
        mod $machine {
            use super::*;

            #[test]
            fn contract() {
                Machine($page).passes(CONTRACT);
            }

            #[test]
            fn fork() {
                Machine($page).passes(FORK);
            }

            #[test]
            fn counters() {
                Machine($page).counts_exactly();
            }

            #[test]
            fn late_start_and_zone_model() {
                Machine($page).starts_late_and_frees_through_zones();
            }
        }
    )*};
}

on_each_machine!(pages_of_4_kib = 4096, pages_of_16_kib = 16384);

#[test]
fn with_16_kib_pages_only_a_large_heap_is_advised_enough_for_a_huge_page() {
    const HUGE_PAGE: usize = 32 << 20;
    let [small, large] = [3, 128].map(|mebibytes| Machine(16384).advised_for_heap_of(mebibytes));
    assert!(small < HUGE_PAGE && large >= 2 * HUGE_PAGE, "{small} and {large} bytes");
}

#[test]
fn discarding_pages_of_16_kib_damages_no_block() {
    let machine = Machine(16384);
    let mut stress = machine.preloaded(&[], &program("discard_stress"));
    stress.args(["5", "threads", "cross"]).env("CASE_WINDOW", machine.window());
    stress.succeeds().prints("ok");
}

#[test]
fn boosts_for_x86_say_that_they_were_skipped() {
    let (outcome, stats) =
        Machine(4096).run_counted(&["--boost=direct-calls,pg-json"], "known_counts");
    outcome.says("skipped: it works only on x86-64");
    for boost in ["direct-calls", "pg-json"] {
        assert_eq!(stats["processes"][0]["boosts"][boost]["outcome"], "wrong-processor");
    }
}

#[test]
fn doctor_takes_arm_programs_as_its_own_kind() {
    let doctor = |program: &Path| Machine(4096).runner().arg("doctor").arg(program).succeeds();
    doctor(Path::new("/bin/true")).prints("Not preloadable");
    assert!(!doctor(&program("known_counts")).stdout.contains("is built for"));
}

#[test]
fn the_profiler_unwinds_arm_stacks() {
    let (machine, folder) = (Machine(4096), scratch());
    let file = folder.path().join("profile");
    let mut runner = machine.runner();
    runner.args(["profile", "--exact", "-o"]).arg(&file).arg("--").args(machine.preloading(&[]));
    runner.arg(program("known_counts")).succeeds();
    let mut report = machine.runner();
    report.args(["report", "--format=folded"]).arg(&file).succeeds().prints("main;work ");
}
