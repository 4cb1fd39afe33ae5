//! The `builtin-pages` boost.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::install::{executable, whose_malloc};
use crate::support::{Run, command, mishim, scratch};

const OURS: &str = "thp:always,metadata_thp:always";

fn boosted() -> Command {
    mishim(["run", "--boost=builtin-pages"])
}

/// The variables of allocators that `env` sees when `runner` starts it.
fn variables(runner: &mut Command) -> BTreeMap<String, String> {
    let listing = runner.args(["--", "env"]).succeeds().stdout;
    let pairs = listing.lines().filter_map(|line| line.split_once('='));
    let allocators =
        pairs.filter(|(name, _)| name.contains("MALLOC_") && !name.starts_with("MISHIM"));
    allocators.map(|(name, value)| (name.into(), value.into())).collect()
}

/// What `setup` would export for a program, which shows what the boost found in it.
fn exports_for(program: &Path) -> String {
    let folder = scratch();
    let mut setup = mishim(["setup", "shell", "--boost=builtin-pages", "--lib-dir"]);
    setup
        .arg(folder.path())
        .arg("--")
        .arg(program)
        .env("MISHIM_CACHE_DIR", program.with_file_name("cache"));
    setup.succeeds().stdout
}

#[test]
fn nothing_is_set_without_the_boost_or_against_the_users_word() {
    assert_eq!(variables(&mut mishim(["run"])), BTreeMap::new());
    assert_eq!(variables(boosted().arg("--huge-pages=never")), BTreeMap::new());
}

#[test]
#[ignore = "needs transparent huge pages"]
fn a_bare_boost_leaves_it_out_unless_it_is_named_too() {
    assert_eq!(variables(&mut mishim(["run", "--boost"])), BTreeMap::new());
    assert_eq!(variables(&mut mishim(["run", "--boost=on,builtin-pages"]))["MALLOC_CONF"], OURS);
}

#[test]
#[ignore = "needs transparent huge pages"]
fn the_users_own_settings_win() {
    let mut runner = boosted();
    runner
        .env("MALLOC_CONF", "narenas:2,metadata_thp:auto")
        .env("_RJEM_MALLOC_CONF", "abort:true,thp:never");
    let seen = variables(runner.env("MIMALLOC_ALLOW_LARGE_OS_PAGES", "0"));
    assert_eq!(seen["MALLOC_CONF"], format!("{OURS},narenas:2,metadata_thp:auto"));
    assert_eq!(seen["_RJEM_MALLOC_CONF"], "abort:true,thp:never");
    assert_eq!(seen["JE_MALLOC_CONF"], OURS);
    assert!(!seen.contains_key("MIMALLOC_LARGE_OS_PAGES"));
}

#[test]
fn a_run_inside_a_run_adds_nothing() {
    let twice =
        variables(boosted().args(["--", crate::support::RUNNER, "run", "--boost=builtin-pages"]));
    assert_eq!(twice, variables(&mut boosted()));
}

#[test]
#[ignore = "needs transparent huge pages"]
fn a_programs_own_prefix_is_found_and_an_old_jemalloc_is_left_alone() {
    let folder = scratch();
    // Padded to a size at which the answer is cached, and then replaced under the same name.
    let with_text = |text: &str| {
        let mut content = fs::read(whose_malloc(&[&format!("-DTEXT=\"{text}\"")])).unwrap();
        content.resize(2 << 20, 0);
        executable(content, folder.path().join("program"))
    };
    let recent = with_text(r"<jemalloc>: \0metadata_thp\0ACME_MALLOC_CONF");
    for _ in 0..2 {
        assert!(exports_for(&recent).contains("export ACME_MALLOC_CONF='thp:always"));
    }
    assert!(!exports_for(&with_text(r"<jemalloc>: \0MALLOC_CONF")).contains("MALLOC_CONF"));
}

#[test]
#[ignore = "needs transparent huge pages and rustup's rustc"]
fn it_reaches_rustc_under_cargo() {
    let folder = scratch();
    let manifest =
        "[package]\nname = 'tiny'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n[workspace]";
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.path().join("lib.rs"), "").unwrap();
    // jemalloc lists the options in force when it exits, and cargo passes that on.
    let mut runner = boosted();
    runner.env("MALLOC_CONF", "stats_print:true,stats_print_opts:mdablxe").current_dir(&folder);
    let outcome =
        runner.args(["--", "cargo", "check", "--offline", "--target-dir=target"]).succeeds();
    outcome.says("opt.thp: \"always\"").says("opt.metadata_thp: \"always\"");
    assert!(!outcome.stderr.contains("<jemalloc>"), "{outcome}");
}

#[test]
#[ignore = "needs transparent huge pages, an empty hugetlb pool and libmimalloc2.0"]
fn a_real_mimalloc_asks_for_huge_pages() {
    let _pool = crate::support::pool::Pool::of(0, 2048);
    let advised = |runner: &mut Command| {
        let script = "LD_PRELOAD=libmimalloc.so.2 sort /proc/self/smaps";
        let smaps = runner.args(["sh", "-c", script]).succeeds().stdout;
        smaps.lines().any(|line| line.starts_with("VmFlags:") && line.contains(" hg"))
    };
    assert!(advised(boosted().arg("--")));
    assert!(!advised(&mut command("env")));
}

#[test]
#[ignore = "needs transparent huge pages and an empty hugetlb pool"]
fn the_shims_own_mimalloc_is_not_affected() {
    let _pool = crate::support::pool::Pool::of(0, 2048);
    let advised = |runner: &mut Command| {
        let smaps =
            runner.args(["--start-after=0", "--", "cat", "/proc/self/smaps"]).succeeds().stdout;
        smaps.lines().filter(|line| line.starts_with("VmFlags:") && line.contains(" hg")).count()
    };
    assert!(variables(&mut boosted()).contains_key("MIMALLOC_LARGE_OS_PAGES"));
    let usual = advised(&mut mishim(["run"]));
    assert_eq!(advised(&mut boosted()), usual);
    assert_ne!(advised(boosted().env("MIMALLOC_LARGE_OS_PAGES", "1")), usual);
}
