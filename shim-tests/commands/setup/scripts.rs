//! The wrapper and the exports, run for real.

use super::{AWKWARD, Home};
use crate::support::install::{install, whose_malloc};
use crate::support::{Run, command, compile, mishim, source};

#[test]
fn a_wrapper_runs_its_program_with_the_lasting_library_and_every_argument() {
    let home = Home::new();
    let program = install(&whose_malloc(&[]), home.at(AWKWARD));
    home.setup(&["wrapper", "-o", "fast", "--"]).arg(program).args([AWKWARD, ""]).succeeds();
    let outcome = command(home.at("fast")).args(["x  y", "*"]).succeeds();
    assert_eq!(outcome.stdout, format!("{}\n{AWKWARD}\n\nx  y\n*\n", home.library()));
}

#[test]
fn a_wrapper_passes_on_the_settings_and_the_exit_status() {
    let home = Home::new();
    home.write("tuned.toml", "huge-pages = 'never'");
    let arguments = ["wrapper", "--config=tuned.toml", "--except", AWKWARD, "-o", "fast", "sh"];
    home.setup(&arguments).succeeds();
    let script = r#"printf '%s|%s' "$MISHIM_HUGE_PAGES" "$MISHIM_EXCEPT"; exit 7"#;
    let outcome = command(home.at("fast")).args(["-c", script]).exits_with(7);
    assert_eq!(outcome.stdout, format!("never|{AWKWARD}"));
}

#[test]
fn a_wrapper_in_front_of_its_program_never_wraps_itself() {
    let home = Home::new();
    install(&whose_malloc(&[]), home.at("real/tool"));
    let path = std::env::join_paths([home.at("bin"), home.at("real")]).unwrap();
    for _ in 0..2 {
        home.setup(&["wrapper", "-o", "bin/tool", "tool"]).env("PATH", &path).succeeds();
    }
    assert!(home.read("bin/tool").contains("/real/tool' "));
    command("tool").env("PATH", &path).succeeds().prints(&home.library());
    home.setup(&["wrapper", "bin/tool"]).exits_with(125).says("name the real program");
}

#[test]
fn a_wrapper_under_the_runner_does_not_load_a_second_copy() {
    let home = Home::new();
    home.setup(&["wrapper", "-o", "fast", "printenv", "LD_PRELOAD"]).succeeds();
    let list = mishim(["run", "--"]).arg(home.at("fast")).succeeds().stdout;
    assert_eq!(list.matches("libmishim").count(), 1);
}

#[test]
fn a_program_that_the_library_would_break_is_not_wrapped() {
    let home = Home::new();
    let program = whose_malloc(&["-Wl,--dynamic-linker=/lib/ld-musl.so.1"]);
    home.setup(&["wrapper", "-o", "fast"]).arg(program).exits_with(125).says("uses musl");
    assert!(!home.at("fast").exists());
    home.setup(&["wrapper", "no-such-program"]).exits_with(127);
}

#[test]
fn the_exports_work_twice_over_and_keep_other_preloads() {
    let home = Home::new();
    let other = compile(&source("support/programs/allocator_library.c"), &["-shared", "-fPIC"]);
    let exports = home
        .setup(&["shell", "--install", "--only", AWKWARD])
        .env("LD_PRELOAD", &other)
        .succeeds()
        .stdout;
    assert!(!exports.contains(other.to_str().unwrap()), "{exports}");
    let script = r#"eval "$1"; eval "$1"; "$2"; printenv LD_PRELOAD MISHIM_ONLY"#;
    let mut shell = command("sh");
    shell.args(["-euc", script, "sh", &exports]).arg(whose_malloc(&[])).env("LD_PRELOAD", &other);
    let library = home.library();
    assert_eq!(
        shell.succeeds().stdout,
        format!("{library}\n{library}:{}\n{AWKWARD}\n", other.display())
    );
}

#[test]
#[ignore = "needs transparent huge pages and shellcheck"]
fn boosts_are_readied_in_advance_and_merged_at_run_time() {
    let home = Home::new();
    let mut setup = home.setup(&["wrapper", "--boost=on,builtin-pages", "-o", "fast", "env"]);
    setup.env("MALLOC_CONF", "narenas:9").succeeds();
    command("shellcheck").arg(home.at("fast")).succeeds();
    let with = |value| command(home.at("fast")).env("MALLOC_CONF", value).succeeds();
    with("narenas:2").prints("\nMALLOC_CONF=thp:always,metadata_thp:always,narenas:2\n");
    with("thp:never")
        .prints("MALLOC_CONF=thp:never\n")
        .prints(home.at("data/mishim/plans").to_str().unwrap());
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs jq"]
fn direct_calls_are_planned_beside_the_library() {
    let home = Home::new();
    home.setup(&["wrapper", "--boost=direct-calls", "-o", "fast", "jq"]).succeeds();
    assert_ne!(std::fs::read_dir(home.at("data/mishim/plans")).unwrap().count(), 0);
    let is_patched = |jq: &std::path::Path| {
        let smaps = command(jq).args(["-Rr", ".", "/proc/self/smaps"]).succeeds().stdout;
        super::code_is_patched(&smaps, "/libjq.so")
    };
    assert!(is_patched(&home.at("fast")) && !is_patched("jq".as_ref()));
}
