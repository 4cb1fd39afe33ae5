use serde_json::json;

use super::{Fixture, text};
use crate::support::{Run, compile, program, source};

fn built(name: &str, flags: &[&str]) -> String {
    text(&compile(&source(&format!("support/programs/{name}.c")), flags)).into()
}

#[track_caller]
fn assert_unproven(allocator: &str, command: &str, reason: &str) {
    let fixture = Fixture::new();
    fixture
        .compare("-r 1 -a", &[allocator, command])
        .prints("no proof of use")
        .prints("No verdict");
    assert_eq!(fixture.column("active"), json!([true, false]));
    assert_eq!(fixture.column("verdict"), json!(["reference", null]));
    let notes = fixture.column("notes").to_string();
    assert!(notes.contains(reason), "{notes}");
}

#[test]
fn the_default_candidates_are_all_proven() {
    let fixture = Fixture::new();
    fixture.compare("-r 1 --", &[text(&program("holds_memory")), "2"]);
    let names = fixture.column("allocator");
    assert_eq!(names[0], "system");
    assert!(
        ["mishim", "mishim:boost"]
            .iter()
            .all(|name| names.as_array().unwrap().contains(&json!(name)))
    );
    assert!(fixture.column("active").as_array().unwrap().iter().all(|active| active == true));
}

#[test]
#[ignore = "needs mimalloc, jemalloc and tcmalloc"]
fn installed_rivals_take_part_with_huge_pages() {
    let fixture = Fixture::new();
    fixture
        .compare("-r 1 --output null", &["echo $MALLOC_CONF $MIMALLOC_LARGE_OS_PAGES >> seen; ls"]);
    let names = fixture.column("allocator").to_string();
    assert!(names.contains(r#""mimalloc","jemalloc","tcmalloc","mimalloc-lean","#), "{names}");
    assert!(!fixture.column("active").to_string().contains("false"));
    assert!(
        ["thp:always,metadata_thp:auto", "1"]
            .iter()
            .all(|value| fixture.read("seen").lines().any(|line| line == *value))
    );
}

#[test]
fn any_library_is_proven_through_shells_and_stubs() {
    let library = built("private_heap", &["-shared", "-fPIC"]);
    let by_address = built("malloc_by_address", &["-fno-pie", "-no-pie"]);
    for command in [&by_address, &format!("cd / && env {by_address}; exit"), "echo a; echo b"] {
        let fixture = Fixture::new();
        fixture.compare("-r 1 -a mishim -a", &[&library, command]);
        assert_eq!(fixture.column("active"), json!([true, true]), "{command}");
    }
}

#[test]
fn a_wrong_path_is_refused_before_anything_runs() {
    let fixture = Fixture::new();
    fixture.command("-a ./libnone.so", &["echo ran > ran"]).exits_with(2).says("No such file");
    assert_eq!(fixture.read("ran"), "");
}

#[test]
fn a_file_that_supplies_no_malloc_gets_no_verdict() {
    assert_unproven(&built("malloc_by_address", &["-shared", "-fPIC"]), "ls", "exports no malloc");
    assert_unproven(text(&source("main.rs")), "ls", "is not a shared library");
}

#[test]
fn a_static_program_gets_no_verdict_even_behind_a_shell() {
    let program = built("malloc_by_address", &["-static"]);
    for command in [&program, &format!("{program}; exit"), &format!("exec {program}")] {
        assert_unproven("mishim", command, "loaded no preload");
    }
}

#[test]
fn a_program_with_its_own_malloc_gets_no_verdict() {
    let command = format!("{}; exit", built("private_heap", &["-rdynamic"]));
    assert_unproven("mishim", &command, "private_heap has its own malloc");
}

#[test]
fn a_cleared_environment_gets_no_verdict() {
    assert_unproven("mishim", "env -i /bin/ls", "loaded no preload");
}

#[test]
fn a_tunable_that_glibc_ignores_gets_no_verdict() {
    assert_unproven("system:GLIBC_TUNABLES=glibc.malloc.nonsense=1", "ls", "glibc");
}

#[test]
fn timed_runs_and_hooks_carry_nothing_extra() {
    let fixture = Fixture::new();
    let log =
        |file| format!("echo \"$LD_PRELOAD$MISHIM_WITNESS$MISHIM_DEFERRED_LD_PRELOAD\" >> {file}");
    fixture.compare("-r 1 -a mishim -a mishim -p", &[&log("hooks"), &log("runs")]);
    assert_eq!(fixture.read("hooks").trim(), "");
    assert_eq!(fixture.read("runs").lines().last(), Some(text(crate::support::library())));
}

#[test]
#[ignore = "needs glibc 2.35 and transparent huge pages"]
fn glibc_huge_reuses_a_big_block_as_plain_glibc_does() {
    let fixture = Fixture::new();
    let frozen = "system:GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432";
    fixture.compare(
        &format!("-r 1 -a glibc-huge -a {frozen}"),
        &[&built("big_block_after_small", &[])],
    );
    assert_eq!(fixture.column("active"), serde_json::json!([true, true]));
    let faults = [0, 1].map(|one| fixture.column("minor_faults")[one][0].as_u64().unwrap());
    // Mapping the block afresh each time takes 245 faults.
    assert!(faults[0] < 20_000 && faults[1] > 200_000, "{faults:?}");
}
