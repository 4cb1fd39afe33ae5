//! The five huge-page settings. The tests look at the kernel's record of advice, which does not
//! depend on whether it had a huge page to spare.

use std::fs;

use serde_json::Value;

use crate::support::pool::Pool;
use crate::support::{
    Outcome, RUNNER, Run, WINDOW, case_window, command, mishim, preloaded, program, scratch,
};

/// In MiB.
#[derive(Debug)]
struct HeapPages {
    resident: u64,
    advised: u64,
    address: u64,
    hugetlb: u64,
    from_mimalloc: bool,
    switched_off: bool,
}

impl HeapPages {
    fn printed_by(outcome: &Outcome) -> Self {
        let figures: Value = serde_json::from_str(&outcome.stdout).unwrap();
        let get = |key: &str| figures[key].as_u64().unwrap();
        Self {
            resident: get("resident"),
            advised: get("advised"),
            address: get("address"),
            hugetlb: get("hugetlb"),
            from_mimalloc: WINDOW.contains(&(get("address") as _)),
            switched_off: get("disabled") != 0,
        }
    }
}

fn build(
    settings: &[&str],
    shape: &str,
    block_bytes: usize,
    total_mib: usize,
) -> (HeapPages, Outcome) {
    let sizes = [block_bytes, total_mib].map(|size| size.to_string());
    let outcome = mishim(["run"])
        .args(settings)
        .arg(program("heap_shapes"))
        .arg(shape)
        .args(sizes)
        .succeeds();
    (HeapPages::printed_by(&outcome), outcome)
}

#[test]
fn auto_advises_a_big_dense_heap_of_any_block_size() {
    for block_bytes in [64, 4000, 40_000, 300_000, 4 << 20] {
        let (heap, _) = build(&[], "dense", block_bytes, 128);
        assert!(heap.from_mimalloc && heap.advised >= 96, "{block_bytes}: {heap:?}");
    }
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_advises_dense_blocks_that_glibc_maps() {
    let (grown, _) = build(&[], "grown", 1 << 20, 128);
    assert!(grown.advised >= 120, "{grown:?}");
    let (several, _) = build(&[], "dense", 40 << 20, 200);
    assert!(several.advised >= 150, "{several:?}");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_aligns_and_reuses_a_dense_block_that_keeps_coming_back() {
    let (heap, _) = build(&[], "temporary", 50 << 20, 200);
    assert!(heap.advised >= 50 && heap.address.is_multiple_of(2 << 20), "{heap:?}");
}

#[test]
fn auto_advises_the_first_range_of_a_heap_that_was_growing_before_the_start() {
    let (heap, _) = build(&[], "dense", 256, 2);
    assert!(heap.from_mimalloc && heap.advised >= 1 && heap.resident <= 4, "{heap:?}");
}

#[test]
fn auto_costs_a_small_heap_nothing() {
    let (heap, _) = build(&["--start-after=0"], "dense", 256, 1);
    assert!(heap.from_mimalloc && heap.advised == 0 && heap.resident <= 2, "{heap:?}");
}

#[test]
fn auto_stakes_few_huge_pages_on_barely_touched_blocks() {
    for block_bytes in [64 << 10, 1 << 20] {
        let (heap, _) = build(&[], "sparse", block_bytes, 256);
        assert!(heap.from_mimalloc && heap.advised <= 8 && heap.resident <= 24, "{heap:?}");
    }
}

#[test]
fn auto_starts_early_on_a_dense_heap() {
    let (heap, _) = build(&["--start-after=0"], "dense", 256, 3);
    assert!(heap.from_mimalloc && heap.advised >= 2, "{heap:?}");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_trusts_a_first_big_block_past_its_start_unless_it_is_zeroed() {
    let (filled, _) = build(&[], "dense", 16 << 20, 16);
    assert!(filled.from_mimalloc && filled.advised >= 12, "{filled:?}");
    for shape in ["sparse", "scattered"] {
        let (heap, _) = build(&[], shape, 16 << 20, 64);
        assert!(heap.from_mimalloc && heap.advised == 0 && heap.resident <= 1, "{heap:?}");
    }
}

fn check_mixed_heap(scenario: &str) {
    let mut run = mishim(["run", "--start-after=0", "--"]);
    run.arg(program("mixed_heaps")).arg(scenario).succeeds().prints("ok");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_gives_a_long_block_huge_pages_among_sparse_ones() {
    check_mixed_heap("long_among_sparse");
    let mut run = mishim(["run", "--boost=runtime-heaps", "--"]);
    run.arg(program("mixed_heaps")).arg("long_among_sparse").succeeds().prints("ok");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_stakes_again_once_a_mapped_block_is_filled() {
    check_mixed_heap("long_after_mapped");
    check_mixed_heap("long_after_half_filled");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn a_large_heap_keeps_a_few_gaps_without_splitting_their_huge_pages() {
    check_mixed_heap("gaps_in_reserve");
}

#[test]
#[ignore = "needs Linux 5.14"]
fn realloc_among_threads_maps_no_zero_page() {
    check_mixed_heap("copies_among_threads");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_leaves_new_huge_pages_to_the_threads_that_take_most() {
    check_mixed_heap("minor_thread");
}

#[test]
#[ignore = "needs transparent huge pages set to madvise"]
fn auto_gives_new_huge_pages_to_brief_threads() {
    check_mixed_heap("brief_threads");
}

#[test]
fn auto_stops_measuring_once_the_heap_stops_growing() {
    let outcome = mishim(["run", "--start-after=0"]).arg(program("steady_heap")).succeeds();
    assert!(WINDOW.contains(&outcome.stdout.trim().parse().unwrap()));
}

#[test]
fn always_advises_even_a_small_heap() {
    let (heap, _) = build(&["--huge-pages=always", "--start-after=0"], "dense", 256, 2);
    assert!(heap.from_mimalloc && heap.advised >= 2, "{heap:?}");
}

#[test]
fn never_advises_nothing_and_leaves_the_process_switch_alone() {
    for setting in ["--huge-pages=never", "--mimalloc=allow_thp=0"] {
        let (heap, _) = build(&[setting], "dense", 256, 64);
        assert!(heap.from_mimalloc && heap.advised == 0 && !heap.switched_off, "{heap:?}");
    }
}

#[test]
#[ignore = "needs Linux 5.14"]
fn without_huge_pages_a_growing_heap_is_populated() {
    let mut runner = mishim(["run", "--huge-pages=never"]);
    let outcome = runner.arg(program("populated_pages")).envs([case_window()]).succeeds();
    assert!(outcome.stdout.trim().parse::<u32>().unwrap() > 40, "{outcome}");
}

#[test]
fn mimallocs_own_variable_still_asks_for_large_pages() {
    let mut bare = preloaded(program("heap_shapes"));
    let outcome = bare.args(["dense", "256", "3"]).env("MIMALLOC_LARGE_OS_PAGES", "1").succeeds();
    let heap = HeapPages::printed_by(&outcome);
    assert!(heap.from_mimalloc && heap.advised + heap.hugetlb >= 2, "{heap:?}");
}

#[test]
fn a_program_that_switches_them_off_is_respected_and_named() {
    let (heap, outcome) = build(&["--stats"], "disabled", 256, 32);
    assert!(heap.from_mimalloc && heap.switched_off);
    outcome.says("huge pages       0 B of").says("switched transparent huge pages off for itself");
}

#[test]
#[ignore = "needs root, to show the program a kernel with huge pages off"]
fn with_transparent_pages_off_the_program_runs_and_the_remedy_is_given() {
    let folder = scratch();
    let off = folder.path().join("enabled");
    fs::write(&off, "always madvise [never]\n").unwrap();
    let script = r#"mount --bind "$0" /sys/kernel/mm/transparent_hugepage/enabled && exec "$@""#;
    for setting in ["--huge-pages=always", "--stats"] {
        let mut hidden = command("unshare");
        hidden.args(["--mount", "sh", "-c", script]).arg(&off).args([RUNNER, "run", setting]);
        let outcome = hidden.arg(program("heap_shapes")).args(["dense", "256", "32"]).succeeds();
        assert!(HeapPages::printed_by(&outcome).from_mimalloc);
        outcome.says("transparent huge pages are off").says("echo madvise | sudo tee");
    }
}

#[test]
#[ignore = "needs root, to size the hugetlb pool"]
fn without_a_pool_hugetlb_falls_back_and_says_how_to_make_one() {
    for (setting, page_kib) in
        [("--huge-pages=hugetlb", 2048), ("--huge-pages=hugetlb-1g", 1 << 20)]
    {
        let _pool = Pool::of(0, page_kib);
        let (heap, outcome) = build(&[setting], "dense", 256, 32);
        assert!(heap.from_mimalloc && heap.hugetlb == 0 && heap.advised >= 24, "{heap:?}");
        outcome.says("is empty").says(&format!("hugepages-{page_kib}kB/nr_hugepages"));
    }
}

#[test]
#[ignore = "needs root, to size the hugetlb pool"]
fn hugetlb_leaves_a_forked_child_as_many_pages_as_it_takes() {
    let _pool = Pool::of(96, 2048);
    let (heap, outcome) = build(&["--huge-pages=hugetlb", "--stats"], "forked", 4000, 160);
    assert!((64..=96).contains(&heap.hugetlb), "{heap:?}");
    outcome.says("the hugetlb pool ran low");
}

#[test]
#[ignore = "needs root, to size the hugetlb pool"]
fn calloc_clears_reused_hugetlb_memory() {
    let _pool = Pool::of(96, 2048);
    let (heap, _) =
        build(&["--huge-pages=hugetlb", "--mimalloc=purge_delay=0"], "recycled", 300_000, 24);
    assert!(heap.hugetlb >= 16, "{heap:?}");
}

#[test]
#[ignore = "needs root and Linux 6.8, to show the program a setting for one size"]
fn the_setting_for_the_huge_page_size_overrides_the_general_one() {
    let folder = scratch();
    let off = folder.path().join("enabled");
    fs::write(&off, "always inherit madvise [never]\n").unwrap();
    let setting = "/sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled";
    let mut hidden = command("unshare");
    hidden.args(["--mount", "sh", "-c", &format!(r#"mount --bind "$0" {setting} && exec "$@""#)]);
    hidden.arg(&off).args([RUNNER, "run", "--stats"]).arg(program("heap_shapes"));
    let outcome = hidden.args(["dense", "256", "32"]).succeeds();
    let heap = HeapPages::printed_by(&outcome);
    assert!(heap.from_mimalloc && heap.advised == 0, "{heap:?}");
    outcome.says("transparent huge pages are off");
}

#[test]
fn a_first_large_block_starts_at_a_cache_line() {
    preloaded(program("large_block_alignment")).envs([case_window()]).succeeds().prints("ok");
}
