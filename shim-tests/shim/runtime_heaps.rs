//! The `runtime-heaps` boost. Each scenario of own_mappings.c must hold on glibc too.

use std::path::Path;

use serde_json::Value;

use crate::support::{Run, command, compile, mishim, program, run_counted, scratch, source};

const BOOST: &str = "--boost=runtime-heaps";

/// The boost's reports for the processes whose command lines contain `name`.
fn reports<'a>(stats: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    let processes = stats["processes"].as_array().unwrap().iter();
    let named = processes.filter(move |it| it["command"].as_str().unwrap().contains(name));
    named.map(|process| &process["boosts"]["runtime-heaps"])
}

fn most_applied_mib(stats: &Value, name: &str) -> u64 {
    reports(stats, name).filter_map(|report| report["amount"].as_u64()).max().unwrap() >> 20
}

fn check(program: &Path, scenario: &str) {
    command(program).arg(scenario).succeeds().prints("ok");
    // A program with one thread gets the helper only with fault-ahead.
    let boost = if scenario.starts_with("block") { "--boost" } else { BOOST };
    let (outcome, stats) = run_counted([boost, program.to_str().unwrap(), scenario, "boosted"]);
    assert!(outcome.status.success(), "{outcome}");
    outcome.prints("ok");
    assert!(reports(&stats, "").any(|report| report["outcome"] == "applied"), "{stats}");
}

macro_rules! scenarios {
    ($($test:ident = $scenario:literal,)*) => {$(
        #[test]
        #[ignore = "needs transparent huge pages on request, two CPUs, Linux 6.1 and glibc 2.34"]
        fn $test() {
            check(&program("own_mappings"), $scenario);
        }
    )*};
}

scenarios! {
    dense_chunks_of_every_size_take_a_quarter_of_the_faults = "dense",
    later_look_ups_find_the_same_mmap = "loaded_later",
    parts_of_a_chunk_can_be_unmapped_discarded_replaced_and_protected = "parts",
    a_chunk_can_be_remapped_and_then_stays_sparse = "remap",
    memory_taken_by_raw_system_calls_is_not_handed_out_or_unmapped = "bypass",
    errno_and_failures_are_the_kernels = "errors",
    parent_and_child_each_have_their_own_chunks = "forks",
    threads_and_signal_handlers_never_share_a_chunk = "threads_and_signals",
    addresses_are_reused_and_mappings_stay_few = "reuse",
    sparse_chunks_stay_within_the_budget = "sparse",
    survivors_pin_nothing_for_khugepaged_to_refill = "survivors",
    special_and_advised_mappings_are_left_alone = "left_alone",
    it_stops_when_huge_pages_are_switched_off = "switched_off",
    it_stops_for_userfaultfd = "own_paging",
    it_takes_no_room_under_a_limit = "limited",
    it_makes_no_call_that_a_filter_forbids = "filtered",
    a_large_mapping_is_followed_in_both_directions_and_stays_whole = "large",
    a_large_sparse_mapping_stays_within_the_budget = "large_and_sparse",
    a_chunk_can_be_remapped_after_part_of_it_was_replaced = "replaced_and_remapped",
    it_stops_for_a_userfaultfd_from_elsewhere = "own_paging_by_ioctl",
    sampling_never_waits_for_an_unseen_userfaultfd = "own_paging_unseen",
    what_replaces_a_large_mapping_is_not_faulted_in = "large_and_replaced",
    a_child_of_vfork_leaves_its_parent_able_to_stop_the_helper = "large_and_vforked",
    a_large_mapping_that_mprotect_opens_is_followed = "large_and_opened",
    a_block_is_followed_from_both_ends_and_can_be_remapped = "block",
    a_resized_block_gives_its_stake_back = "block_of_zeros",
    a_sparse_block_stays_sparse = "block_and_sparse",
    a_stake_is_undone_if_the_helper_cannot_start = "block_without_helper",
    an_idle_program_and_a_child_have_no_helper_and_no_advice = "block_and_idle",
    a_block_is_followed_under_an_inherited_filter = "block_under_inherited_filter",
}

#[test]
#[ignore = "needs transparent huge pages on request"]
fn it_reaches_calls_however_they_were_linked() {
    let file = source("support/programs/own_mappings.c");
    for flags in [&["-Wl,-z,now,-z,relro"][..], &["-fno-plt"], &["-fno-pie", "-no-pie"]] {
        check(&compile(&file, flags), "parts");
    }
}

#[test]
#[ignore = "needs transparent huge pages on request"]
fn stats_say_what_it_did_or_why_not() {
    let mappings = program("own_mappings");
    let stats = |words: &[&str]| {
        mishim(["run", "--stats", "--boost"]).args(words).arg(&mappings).arg("parts").succeeds()
    };
    stats(&["--"]).says("of memory on huge pages");
    stats(&["--huge-pages=never", "--"]).says("not on transparent huge pages");
    stats(&["--", "prlimit", "--as=4000000000"]).says("address space is limited");
    stats(&["--", "true"]).says("mapped no dense heap");
}

#[test]
#[ignore = "needs python3"]
fn without_the_boost_mmap_is_glibcs_own() {
    let script = "import ctypes as c
class Info(c.Structure): _fields_ = [(name, c.c_char_p) for name in 'fbsa']
libc, info = c.CDLL(None), Info()
libc.dladdr(libc.mmap, c.byref(info)); print(info.f)";
    let owner = |flag| mishim(["run", flag, "--", "python3", "-c", script]).succeeds().stdout;
    assert!(owner("--boost=none").contains("libc.so") && owner(BOOST).contains("libmishim"));
}

#[test]
#[ignore = "needs CPython's test suite, and transparent huge pages on request"]
fn cpython_passes_its_own_tests() {
    // The ballast sets the boost to work before the first test. Two tests need SIGINT, which a
    // shell ignores in a background job.
    let script = "ballast = [str(n) for n in range(300000)]
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
from test.libregrtest import main; main()";
    let suites = ["test_mmap", "test_gc", "test_threading", "test_subprocess"];
    let python = ["--boost", "--", "/usr/bin/python3", "-c", script];
    let (outcome, stats) = run_counted(python.iter().chain(&suites));
    outcome.prints("All 4 tests OK");
    assert!(most_applied_mib(&stats, "ballast") >= 16);
}

#[test]
#[ignore = "needs g++, and transparent huge pages on request"]
fn gcc_builds_the_same_programs() {
    let sources = ["real/inputs/words.cpp", "support/programs/own_mappings.c"].map(source);
    let (folder, include) = (scratch(), source("support/include"));
    let script = r#"cd "$0"; g++ -O1 -frandom-seed=1 -o one "$1"
        gcc -O2 -g -w -D_GNU_SOURCE -I "$3" -pthread -o two "$2" -ldl; sha256sum one two"#;
    let paths = [folder.path(), &sources[0], &sources[1], &include].map(|it| it.to_str().unwrap());
    let on_glibc = command("sh").args(["-ec", script]).args(paths).succeeds();
    let (boosted, stats) = run_counted(["--boost", "--", "sh", "-ec", script].iter().chain(&paths));
    assert_eq!(boosted.stdout, on_glibc.stdout, "{boosted}");
    assert!(most_applied_mib(&stats, "cc1plus") >= 16);
}
