//! Correct programs that the profiler could crash or miscount.

use super::stacks::plugins;
use super::{Recorded, build, functions, list, record};
use crate::support::source;

const EXACT: &[&str] = &["--exact", "--heap=system"];

fn hazard(arguments: &[&str]) -> Recorded {
    record(EXACT, build("profile_hazards.c", &[]), arguments)
}

#[test]
fn generated_code_is_unwound_while_the_library_below_it_is_unloaded() {
    let flags = ["-shared", "-fPIC", "-DNAME=first", "-DFRAME_BYTES=8", "-DPADDING=4000000"];
    let library = build("profile_plugin.c", &flags);
    let profile = hazard(&["generated", library.to_str().unwrap()]);
    assert_eq!(profile.sum("kept", "allocated").0, 200_000);
}

#[test]
#[ignore = "needs glibc 2.35"]
fn libraries_are_told_apart_with_a_wrapper_of_free_on_either_side() {
    let in_front = source("support/programs/profile_wrapper.c");
    let behind = build("profile_wrapper.c", &["-shared", "-fPIC"]);
    let [first, other] = plugins().map(|path| path.to_str().unwrap().to_owned());
    for wrapper in [in_front, behind] {
        let program =
            build("profile_hazards.c", &["-Wl,--no-as-needed", wrapper.to_str().unwrap()]);
        let profile = record(EXACT, program, &["in-turn", &first, &other]);
        for function in ["first", "other"] {
            let through = list(&profile.report["sites"]).iter().filter(|site| {
                functions(site).contains(&function) && functions(site).contains(&"main")
            });
            let count: u64 = through.map(|site| site["allocated"]["count"].as_u64().unwrap()).sum();
            assert_eq!(count, 5, "{function} with {wrapper:?}");
        }
    }
}

#[test]
fn recording_goes_on_under_a_filter_that_forbids_mremap() {
    assert_eq!(hazard(&["filtered", "10"]).sites_in("kept").len(), 1 << 10);
}

#[test]
fn stacks_that_find_no_room_under_a_filter_are_dropped() {
    let profile = hazard(&["cramped", "13"]);
    assert!((1..1 << 13).contains(&profile.sites_in("kept").len()));
    assert!(profile.report["total"]["allocated"]["count"].as_u64().unwrap() >= 1 << 13);
    profile.outcome.says("seccomp filter");
}

#[test]
fn a_child_that_runs_no_fork_handlers_leaves_its_parents_stacks_alone() {
    let profile = hazard(&["raw-clone"]);
    assert_eq!(profile.sum("kept", "live"), (2, 2000));
    assert!(profile.sites_in("in_child").is_empty());
}

#[test]
fn a_guessed_frame_may_lie_in_memory_that_is_going_away() {
    assert_eq!(hazard(&["wild"]).sum("kept", "allocated").0, 200_000);
}
