//! `mishim doctor` on its own.

use super::{found, ids, report};
use crate::support::install::install;
use crate::support::{RUNNER, Run, command, compile, library, mishim, scratch, source};

#[test]
fn it_reports_the_kernels_own_settings() {
    let report = report(&mut mishim(["doctor", "--json"]));
    assert_eq!(report["library"], library().to_str().unwrap());
    let version = command("getconf").arg("GNU_LIBC_VERSION").succeeds().stdout;
    assert_eq!(report["glibc"]["running"], version.trim_start_matches("glibc ").trim());
    assert_eq!(report["glibc"]["library_needs"], "2.17");
    let defrag = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/defrag");
    match report["transparent_huge_pages"]["defrag"].as_str() {
        Some(word) => {
            assert!(defrag.unwrap().contains(&format!("[{word}]")));
            assert!(found(&report, "defrag", "advice").contains("sudo tee"));
        }
        None => assert!(defrag.is_err()),
    }
    mishim(["doctor"]).succeeds().prints("transparent huge pages are");
}

#[test]
fn a_limit_comes_with_its_effect_and_the_command_that_lifts_it() {
    let under = |limit: &str| {
        report(command("sh").args([
            "-c",
            &format!("ulimit {limit} && exec \"$0\" doctor --json"),
            RUNNER,
        ]))
    };
    let tight = under("-v 400000");
    assert_eq!(tight["limits"]["address_space_bytes"], 400_000 * 1024);
    assert!(found(&tight, "address-space-limit", "cause").contains("stay on glibc's heap"));
    assert!(found(&tight, "address-space-limit", "advice").ends_with("ulimit -v unlimited"));
    assert!(
        found(&under("-d 2097152"), "data-limit", "cause").contains("stops growing at 256 MiB")
    );
}

#[test]
fn an_allocator_counts_as_installed_only_if_it_defines_malloc() {
    let folder = scratch();
    let lists = |flags: &[&str]| {
        let flags = [&["-shared", "-fPIC", "-DOWN_FUNCTION=mallctl"], flags].concat();
        let built = compile(&source("support/programs/allocator_library.c"), &flags);
        let path = install(&built, folder.path().join("libjemalloc.so.2"));
        let report = report(mishim(["doctor", "--json"]).env("LD_LIBRARY_PATH", folder.path()));
        report["allocators"]
            .as_array()
            .unwrap()
            .iter()
            .any(|found| found["path"] == path.to_str().unwrap())
    };
    assert!(lists(&[]));
    assert!(!lists(&["-Dmalloc=je_malloc"]));
}

#[test]
fn a_bad_variable_is_a_finding_and_not_a_failure() {
    let report = report(mishim(["doctor", "--json"]).env("MISHIM_HUGE_PAGES", "alway"));
    assert!(found(&report, "bad-variable", "cause").contains("did you mean 'always'"));
    assert!(ids(&report).contains(&"transparent-huge-pages"));
}
