//! The unwinder.

use std::path::PathBuf;

use super::{Recorded, build, functions, list, record};
use crate::support::{Run, command, scratch};

fn stacks(scenario: &str) -> Recorded {
    record(&["--exact", "--heap=system"], build("profile_stacks.c", &["-Wl,-z,now"]), &[scenario])
}

/// Asserts that the stack of `expected[0]` has these functions in this order, among others.
#[track_caller]
fn assert_passes_through(profile: &Recorded, expected: &[&str]) {
    let found = functions(profile.site(expected[0]));
    let mut rest = found.iter();
    assert!(expected.iter().all(|name| rest.any(|frame| frame == name)), "{found:?}");
}

#[test]
fn a_stack_runs_through_libc_and_back() {
    assert_passes_through(&stacks("callback"), &["leaf", "compare", "sort", "main", "_start"]);
}

#[test]
fn frames_of_variable_size_and_alignment_are_unwound() {
    let expected = ["leaf", "middle", "realigned", "variable", "main"];
    for flags in [&["-O0"][..], &["-O2"], &["-no-pie"]] {
        let profile = record(&["--exact"], build("profile_stacks.c", flags), &["realigned"]);
        assert_eq!(functions(profile.site("leaf"))[..5], expected, "{flags:?}");
    }
}

#[test]
fn stacks_that_start_at_one_address_are_told_apart() {
    let profile = stacks("alike");
    let expected =
        [("first_twin", 500), ("second_twin", 1000), ("narrow_gap", 500), ("wide_gap", 700)];
    for (caller, count) in expected {
        let sites = profile.sites_in("leaf").into_iter();
        let sites = sites.filter(|site| functions(site).contains(&caller));
        let found: u64 = sites.map(|site| site["allocated"]["count"].as_u64().unwrap()).sum();
        assert_eq!(found, count, "{caller}");
    }
}

#[test]
fn a_stack_continues_past_a_signal() {
    for scenario in ["signal", "alternate-stack"] {
        let expected = ["leaf", "handler", "faulting", "signalled", "main"];
        assert_passes_through(&stacks(scenario), &expected);
    }
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames_and_says_so() {
    let profile = stacks("deep");
    assert_passes_through(&profile, &["leaf", "middle", "recurse"]);
    assert_eq!(functions(profile.site("leaf")).len(), 256);
    profile.outcome.says("256 frames");
}

#[test]
fn three_kib_of_stack_are_enough() {
    assert_passes_through(&stacks("small-thread"), &["leaf", "middle", "nearly_full"]);
}

#[test]
fn a_coroutine_is_unwound_on_its_own_stack() {
    assert_passes_through(&stacks("coroutine"), &["leaf", "middle", "coroutine"]);
}

#[test]
fn generated_code_is_passed_by_its_frame_pointer() {
    assert_passes_through(&stacks("generated"), &["leaf", "middle", "[unknown]", "interpreter"]);
}

#[test]
fn a_broken_stack_loses_frames_but_no_allocation() {
    assert_eq!(stacks("scribbled").sum("leaf", "allocated").0, 9 * 209);
}

#[test]
fn a_stripped_program_is_unwound() {
    let program = build("profile_stacks.c", &["-s"]);
    let profile = record(&["--exact"], &program, &["realigned"]);
    let site = &list(&profile.report["sites"])[0];
    let in_program = |frame: &&serde_json::Value| frame["module"] == program.to_str().unwrap();
    assert_eq!(list(&site["stack"]).iter().take_while(in_program).count(), 5, "{site}");
}

#[test]
fn rust_is_unwound_and_demangled() {
    let folder = scratch();
    let text = "#[inline(never)] fn grow() { std::hint::black_box(vec![1u8; 12345]); }
                fn main() { grow(); std::hint::black_box(0); }";
    std::fs::write(folder.path().join("sample.rs"), text).unwrap();
    command("rustc").args(["-O", "sample.rs"]).current_dir(&folder).succeeds();
    let profile = record(&["--exact"], folder.path().join("sample"), &[]);
    let sites = list(&profile.report["sites"]);
    let found = functions(sites.iter().find(|site| site["allocated"]["bytes"] == 12345).unwrap());
    assert!(found.windows(2).any(|pair| pair == ["sample::grow", "sample::main"]), "{found:?}");
}

pub fn plugins() -> [PathBuf; 2] {
    [["-DNAME=first", "-DFRAME_BYTES=256"], ["-DNAME=other", "-DFRAME_BYTES=2048"]]
        .map(|[name, frame]| build("profile_plugin.c", &["-shared", "-fPIC", name, frame]))
}

fn loader(options: &[&str], scenario: &str) -> Recorded {
    let [first, other] = plugins().map(|path| path.to_str().unwrap().to_owned());
    record(options, build("profile_loader.cpp", &[]), &[scenario, &first, &other])
}

#[test]
#[ignore = "needs a C++ compiler"]
fn libraries_that_take_turns_at_one_address_are_told_apart() {
    for heap in ["--heap=system", "--start-after=0"] {
        let profile = loader(&["--exact", heap], "in-turn");
        for function in ["first", "other"] {
            assert_passes_through(&profile, &[function, "use_plugin", "main"]);
            assert_eq!(profile.sum(function, "allocated"), (50, 5000));
        }
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_held_loader_lock_stops_neither_a_thread_nor_a_child() {
    assert_eq!(loader(&["--exact"], "locked").sum("first", "allocated"), (2, 200));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn loading_throwing_and_forking_at_once_do_not_deadlock() {
    for options in [["--exact"], ["--sample-bytes=1"]] {
        let profile = loader(&options, "at-once");
        assert_eq!(profile.sum("in_child", "live"), (40, 2000));
        let stacks: Vec<_> = list(&profile.report["sites"]).iter().map(functions).collect();
        assert!(stacks.iter().any(|stack| stack.contains(&"shapes::Circle::fail")));
        for function in ["first", "other"] {
            assert_passes_through(&profile, &[function, "use_plugin"]);
        }
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_library_loaded_by_a_relative_path_is_named() {
    let program = build("profile_loader.cpp", &[]);
    let script = r#"cd "$(dirname "$1")" && exec "$0" in-turn ./profile_plugin ./profile_plugin"#;
    let arguments = ["-c", script, program.to_str().unwrap(), &plugins()[0].display().to_string()];
    assert_eq!(record(&["--exact"], "sh", &arguments).sum("first", "allocated").0, 100);
}
