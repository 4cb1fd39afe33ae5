//! A core file is at most 1.5 times the heap plus 32 MiB long.

use std::fs;

use crate::support::{Run, case_window, mishim, program, scratch};

fn check(words: &[&str], heap_mib: u64) {
    let folder = scratch();
    let mut runner = mishim(words);
    runner.arg("--").arg(program("dump_core")).arg(heap_mib.to_string());
    let outcome = runner.envs([case_window()]).current_dir(&folder).finishes();
    let files = fs::read_dir(&folder).unwrap().map(Result::unwrap);
    let cores = files.filter(|file| file.file_name().to_string_lossy().starts_with("core"));
    // The runner may re-raise the signal, but its own limit allows no core file.
    let length = cores.map(|file| file.metadata().unwrap().len() >> 20).max();
    let length = length.unwrap_or_else(|| panic!("no core file was written\n{outcome}"));
    let expected = heap_mib..=heap_mib * 3 / 2 + 32;
    assert!(expected.contains(&length), "{words:?}: {length} MiB for a heap of {heap_mib}");
}

#[test]
#[ignore = "needs kernel.core_pattern to be `core`"]
fn a_core_file_is_little_longer_than_the_heap() {
    for heap_mib in [2, 8, 40, 150] {
        check(&["run"], heap_mib);
    }
    check(&["run", "--boost"], 8);
}

#[test]
#[ignore = "needs kernel.core_pattern to be `core`"]
fn a_core_file_leaves_out_the_tables_of_the_profiler() {
    check(&["run", "--stats"], 8);
    check(&["profile", "-o", "profile"], 8);
    check(&["profile", "--exact", "-o", "profile"], 8);
}
