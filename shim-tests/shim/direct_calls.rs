//! The direct-calls boost, on a library that makes every kind of call.
#![cfg(target_arch = "x86_64")]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

/// The callers that no plan may change: the target is out of range, absent, or not the loader's.
const NEVER_PATCHED: [&str; 4] = ["own_in_program", "absent", "pointer", "data"];

fn shared(name: &str, flags: &[&str]) -> String {
    let flags = [&["-shared", "-fPIC", "-O2", "-Wl,--build-id"], flags].concat();
    compile(&file(&format!("{name}.c")), &flags).to_str().unwrap().to_owned()
}

fn file(name: &str) -> PathBuf {
    source(&format!("support/programs/direct_calls/{name}"))
}

/// The test program, with its library built with `flags`, and a cache of its own.
struct Subject {
    program: PathBuf,
    library: String,
    preloads: Vec<String>,
    cache: TempDir,
}

impl Subject {
    fn built_with(flags: &[&str]) -> Self {
        let versions = format!("-Wl,--version-script={}", file("dependency.map").display());
        let dependency = shared("dependency", &[&versions]);
        let library = shared("library", &[flags, &[&dependency]].concat());
        Self {
            program: compile(&file("main.c"), &["-rdynamic", &library]),
            library,
            preloads: vec![shared("interposer", &[])],
            cache: scratch(),
        }
    }

    fn new() -> Self {
        Self::built_with(&["-Wl,-z,now"])
    }

    fn prepared(&self, mut command: Command) -> Command {
        command.env("LD_PRELOAD", self.preloads.join(":")).env_remove("LD_BIND_NOW");
        command.env("MISHIM_CACHE_DIR", self.cache.path());
        command
    }

    /// Runs the program behind `prefix`, and checks every result against a run without the shim.
    fn run_behind(&self, prefix: &[&OsStr]) -> Boosted {
        let stats = self.cache.path().join("stats.json");
        let mut runner = self.prepared(mishim(["run", "--boost=direct-calls", "--stats-json"]));
        let outcome = runner.arg(&stats).arg("--").args(prefix).arg(&self.program).succeeds();
        let plain = self.prepared(command(&self.program)).succeeds();
        assert_eq!(column(&outcome, 1), column(&plain, 1), "{outcome}");
        let stats = read_json(&stats);
        let process = stats["processes"].as_array().unwrap().last().unwrap();
        Boosted { states: column(&outcome, 2), report: process["boosts"]["direct-calls"].clone() }
    }

    fn run(&self) -> Boosted {
        self.run_behind(&[])
    }

    /// Runs a shell command first, which the runner can neither see into nor repair after.
    fn run_after(&self, script: &str) -> Boosted {
        let script = format!("{script}\nexec \"$0\"");
        self.run_behind(&["sh", "-c", &script].map(OsStr::new))
    }

    /// The largest plan, which is the library's.
    fn plan(&self) -> PathBuf {
        let plans = fs::read_dir(self.cache.path().join("plans")).unwrap();
        let paths = plans.map(|entry| entry.unwrap().path());
        let plans = paths.filter(|path| path.extension().is_some_and(|it| it == "plan1"));
        plans.max_by_key(|path| fs::metadata(path).unwrap().len()).unwrap()
    }

    /// Runs twice, so that the preloaded library has its plan too, and no miss is left to report.
    fn planned(self) -> Self {
        self.run();
        self.run().assert_patched_except(&[]);
        self
    }
}

fn column(outcome: &Outcome, index: usize) -> BTreeMap<String, String> {
    let rows = outcome.stdout.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    rows.map(|row| (row[0].to_owned(), row[index].to_owned())).collect()
}

struct Boosted {
    states: BTreeMap<String, String>,
    report: Value,
}

impl Boosted {
    #[track_caller]
    fn assert_patched_except(&self, unpatched: &[&str]) {
        assert_eq!(self.report["outcome"], "applied");
        assert!(self.states.len() > NEVER_PATCHED.len());
        for (name, state) in &self.states {
            let kept = NEVER_PATCHED.iter().chain(unpatched).any(|kept| kept == name);
            assert_eq!(state == "unchanged", kept, "{name} in {:?}", self.states);
        }
    }

    #[track_caller]
    fn assert_skipped(&self, outcome: &str) {
        assert_eq!(self.report["outcome"], outcome);
        assert!(self.states.values().all(|state| state == "unchanged"), "{:?}", self.states);
    }
}

#[test]
fn bound_calls_go_straight_to_the_loaders_choice() {
    let subject = Subject::new();
    let on_disk = fs::read(&subject.library).unwrap();
    let run = subject.run();
    run.assert_patched_except(&[]);
    for name in ["own", "own_preloaded", "outside_preloaded", "malloc", "free"] {
        assert_eq!(run.states[name], "direct", "{name}");
    }
    // One is inlined, and the other goes on to the function that it wraps.
    assert_eq!([&run.states["tiny"], &run.states["wrapper"]], ["changed"; 2]);
    assert!(run.report["amount"].as_u64().unwrap() >= 13);
    assert!(run.report["private_bytes"].as_u64().unwrap() >= 4096);
    assert_eq!(fs::read(&subject.library).unwrap(), on_disk);
}

#[test]
fn lazy_calls_do_too_unless_the_programs_own_resolver_decides() {
    let run = Subject::built_with(&["-Wl,-z,lazy"]).run();
    run.assert_patched_except(&["own_ifunc"]);
    assert_eq!(run.states["malloc"], "direct");
}

#[test]
fn calls_through_the_got_are_patched() {
    let run = Subject::built_with(&["-fno-plt"]).run();
    run.assert_patched_except(&[]);
    assert_eq!(run.states["free"], "direct");
}

#[test]
fn stubs_with_branch_tracking_are_understood() {
    let flags = ["-fcf-protection", "-Wl,-z,ibtplt,-z,lazy"];
    Subject::built_with(&flags).run().assert_patched_except(&["own_ifunc"]);
}

#[test]
fn a_stripped_library_is_planned_from_its_unwind_tables() {
    Subject::built_with(&["-s", "-Wl,-z,now,-z,noseparate-code"]).run().assert_patched_except(&[]);
}

#[test]
fn lazy_calls_are_left_when_the_loader_is_told_to_bind_differently() {
    let subject = Subject::built_with(&["-Wl,-z,lazy"]);
    let run = subject.run_behind(&["env", "LD_DYNAMIC_WEAK=1"].map(OsStr::new));
    assert_eq!([&run.states["own"], &run.states["local_ifunc"]], ["unchanged", "changed"]);
}

#[test]
fn a_child_asks_for_a_plan_and_the_next_run_has_it() {
    let subject = Subject::new();
    subject.run_after("").assert_skipped("no-plan");
    subject.run_after("").assert_patched_except(&[]);
}

#[test]
fn requests_for_what_is_no_library_are_dropped() {
    let subject = Subject::new().planned();
    let (folder, library) = (subject.cache.path(), fs::read(&subject.library).unwrap());
    let cut = &library[..library.len() / 2];
    // Another build ID, so that the plan of the whole library stays.
    let owner = cut.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap();
    fs::write(folder.join("cut"), [&cut[..owner + 8], b"other", &cut[owner + 13..]].concat())
        .unwrap();
    fs::write(folder.join("text"), "hello").unwrap();
    command("mkfifo").arg(folder.join("pipe")).succeeds();
    let links = ["cut", "text", "pipe", "gone", "plans"].map(|name| {
        let link = folder.join(format!("plans/{name}.wanted"));
        symlink(folder.join(name), &link).unwrap();
        link
    });
    subject.run().assert_patched_except(&[]);
    assert!(!links.iter().any(|link| link.is_symlink()));
}

#[test]
fn a_damaged_plan_is_ignored_and_then_replaced() {
    let subject = Subject::new().planned();
    let whole = fs::read(subject.plan()).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let plan = subject.plan();
    for damaged in [&flipped[..], &whole[..whole.len() - 4], &[]] {
        fs::write(&plan, damaged).unwrap();
        subject.run_after("").assert_skipped("stale-plan");
        subject.run_after("").assert_patched_except(&[]);
    }
    fs::write(&plan, flipped).unwrap();
    subject.run().assert_patched_except(&[]);
}

#[test]
fn a_plan_for_other_code_with_the_same_build_id_is_ignored() {
    let flags = ["-Wl,-z,now,--build-id=0x0123456789abcdef", "-DOTHER_BUILD"];
    let Subject { cache, .. } = Subject::built_with(&flags[..1]).planned();
    let other = Subject { cache, ..Subject::built_with(&flags) };
    other.run().assert_skipped("stale-plan");
    other.run().assert_patched_except(&[]);
}

#[test]
fn a_plan_that_others_can_write_is_ignored() {
    let subject = Subject::new().planned();
    fs::set_permissions(subject.plan(), Permissions::from_mode(0o666)).unwrap();
    subject.run_after("").assert_skipped("untrusted-plan");
    subject.run().assert_patched_except(&[]);
}

#[test]
#[ignore = "needs root"]
fn another_users_plan_is_ignored() {
    let subject = Subject::new().planned();
    chown(subject.plan(), Some(65534), None).unwrap();
    subject.run_after("").assert_skipped("untrusted-plan");
}

#[test]
fn a_library_without_a_build_id_is_left_alone() {
    let subject = Subject::built_with(&["-Wl,--build-id=none"]);
    assert!(subject.run().states.values().all(|state| state == "unchanged"));
    let mut runner = subject.prepared(mishim(["run", "--boost=direct-calls", "--stats", "--"]));
    runner.arg(&subject.program).succeeds().says("without a build ID").says(&subject.library);
}

#[test]
fn code_is_not_touched_if_it_could_not_be_made_executable_again() {
    let deny = compile(&file("deny_exec.c"), &[]);
    Subject::new().planned().run_behind(&[deny.as_os_str()]).assert_skipped("refused");
}

#[test]
fn audited_processes_are_left_alone() {
    let audit = format!("export LD_AUDIT='{}'", shared("auditor", &[]));
    Subject::new().planned().run_after(&audit).assert_skipped("audited");
}

#[test]
fn nothing_is_patched_once_other_code_has_run() {
    let subject = Subject::new().planned();
    for (define, outcome) in [("-DTHREAD", "other-threads"), ("-DIDLE", "started-late")] {
        let early = shared("early", &[define, "-Wl,-z,initfirst"]);
        let script = format!("LD_PRELOAD=$LD_PRELOAD:{early}");
        // The first run asks for the new library's plan.
        subject.run_after(&script);
        subject.run_after(&script).assert_skipped(outcome);
    }
}

#[test]
fn a_program_that_keeps_ending_early_is_left_until_a_run_lasts() {
    let spin = compile(&file("spin.c"), &["-Wl,--build-id", &shared("bulk", &[])]);
    let cache = scratch();
    let outcome = |milliseconds| {
        report_on(&[spin.to_str().unwrap(), milliseconds], &cache)["outcome"].clone()
    };
    // A busy machine can stretch a brief run, which starts the count again.
    let patched = (0..100).take_while(|_| outcome("0") == "applied").count();
    assert!((8..100).contains(&patched), "{patched}");
    outcome("150");
    assert_eq!(outcome("0"), "applied");
}

#[test]
fn setup_plans_in_advance() {
    let subject = Subject::new();
    let mut setup =
        subject.prepared(mishim(["setup", "wrapper", "--install", "--boost=direct-calls"]));
    setup.arg("--lib-dir").arg(subject.cache.path().join("lib")).arg("--");
    let wrapper = setup.arg(&subject.program).succeeds().stdout;
    let outcome = subject.prepared(command("sh")).args(["-c", &wrapper]).succeeds();
    assert_eq!(column(&outcome, 2)["malloc"], "direct", "{outcome}");
}

/// The boost's report on a program, whose output must be the same as without it.
fn report_on(arguments: &[&str], cache: &TempDir) -> Value {
    let plain = command(arguments[0]).args(&arguments[1..]).succeeds();
    let file = "stats.json";
    let mut runner = mishim(["run", "--boost=direct-calls", "--stats-json", file, "--"]);
    runner.args(arguments).current_dir(cache.path()).env("MISHIM_CACHE_DIR", cache.path());
    let (boosted, stats) = (runner.succeeds(), read_json(&cache.path().join(file)));
    assert_eq!((boosted.status, &boosted.stdout), (plain.status, &plain.stdout), "{boosted}");
    stats["processes"][0]["boosts"]["direct-calls"].clone()
}

#[test]
#[ignore = "needs jq"]
fn jq_is_patched() {
    let filter = r#"[range(500) | {id: ., name: "n\(.)"}] | group_by(.id % 7) | map(tojson)"#;
    assert!(report_on(&["jq", "-n", filter], &scratch())["amount"].as_u64().unwrap() > 2000);
}

#[test]
#[ignore = "needs sqlite3"]
fn sqlite_is_patched() {
    let query = "select group_concat(hex(value)) from generate_series(1, 500) group by value % 7";
    assert!(
        report_on(&["sqlite3", ":memory:", query], &scratch())["amount"].as_u64().unwrap() > 5000
    );
}

#[test]
fn a_shell_is_not_worth_patching() {
    assert_eq!(report_on(&["sh", "-c", "echo hello"], &scratch())["outcome"], "not-worthwhile");
}

#[test]
fn a_function_that_the_program_hooks_is_still_entered() {
    let hooked = compile(&file("hook.c"), &[&shared("hooked", &[])]);
    let (outcome, stats) = run_counted([OsStr::new("--boost=direct-calls"), hooked.as_os_str()]);
    assert_eq!(stats["processes"][0]["boosts"]["direct-calls"]["outcome"], "applied");
    assert_eq!(outcome.stdout, "77\n");
}

#[test]
fn a_library_that_checksums_its_code_is_left_alone() {
    for bounds in ["-DNAMED", "-DUNNAMED"] {
        let library = shared("self_checking", &[bounds, "-fno-toplevel-reorder", "-Wl,-z,now"]);
        let (program, cache) = (compile(&file("self_checking_main.c"), &[&library]), scratch());
        let mut runner = mishim(["run", "--boost=direct-calls", "--"]);
        runner.arg(program).env("MISHIM_CACHE_DIR", cache.path()).succeeds().prints("intact");
    }
}
