//! Python's frames and small objects.

use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::Value;

use super::{Recorded, build, from_conda, functions, list, record};
use crate::support::{Run, command, mishim, scratch, source};

const SCRIPT: &str = include_str!("../../support/programs/profile_python.py");
const SYSTEM_PYTHON: &str = "/usr/bin/python3";
/// What a `bytes` object takes beside its content.
const BYTES_HEADER: u64 = 33;

fn library() -> PathBuf {
    build("profile_python.c", &["-shared", "-fPIC"])
}

/// `start` is the interpreter with its options. The report leaves out the many stacks of imports.
fn run_script(start: &[&OsStr]) -> Recorded {
    let folder = scratch();
    let file = folder.path().join("profile");
    let mut runner = mishim(["profile", "--exact", "-o"]);
    runner.arg(&file).arg("--").args(start).arg("-S");
    let outcome =
        runner.arg(source("support/programs/profile_python.py")).arg(library()).succeeds();
    let mut report = mishim(["report", "--format=json", "--filter=exercise", "--filter=in_thread"]);
    let report = serde_json::from_str(&report.arg(&file).succeeds().stdout).unwrap();
    Recorded { outcome, report, file_bytes: file.metadata().unwrap().len() }
}

fn line_marked(mark: &str) -> usize {
    1 + SCRIPT.lines().position(|line| line.ends_with(&format!("  # {mark}"))).unwrap()
}

fn is_at(frame: &Value, function: &str, mark: &str) -> bool {
    frame["function"] == function
        && frame["line"] == line_marked(mark)
        && frame["file"].as_str().is_some_and(|file| file.ends_with("/profile_python.py"))
}

impl Recorded {
    fn sites_at(&self, function: &str, mark: &str) -> Vec<&Value> {
        let sites = self.sites_in(function).into_iter();
        sites.filter(|site| is_at(&site["stack"][0], function, mark)).collect()
    }

    fn bytes_at(&self, function: &str, mark: &str, figure: &str) -> u64 {
        let sites = self.sites_at(function, mark);
        sites.iter().map(|site| site[figure]["bytes"].as_u64().unwrap()).sum()
    }

    fn python_notes(&self) -> Vec<&str> {
        let notes = list(&self.report["notes"]).iter().map(|note| note.as_str().unwrap());
        notes.filter(|note| note.contains("Python")).collect()
    }
}

/// Checks an exact profile of the script. Debug hooks add `extra` bytes to each object.
fn check_script(start: &[&OsStr], extra: u64) {
    let profile = run_script(start);
    let near = |function: &str, mark: &str, figure: &str, count: u64, length: u64| {
        let (found, least) =
            (profile.bytes_at(function, mark, figure), count * (length + BYTES_HEADER));
        let most = least + count * extra + 2000;
        assert!(
            (least..=most).contains(&found),
            "{start:?}: {found} B {figure} at {mark}\n{}",
            profile.outcome
        );
    };
    near("small_objects", "small", "allocated", 10_000, 67);
    near("small_objects", "small", "peak", 10_000, 67);
    near("temporaries", "temporary", "allocated", 10_000, 67);
    near("temporaries", "temporary", "peak", 0, 0);
    near("resized", "resized", "peak", 0, 0);
    near("in_child", "child", "live", 10_000, 67);
    let large = [
        ("large", "large"),
        ("größe_计算", "wide"),
        ("generator", "generator"),
        ("coroutine", "coroutine"),
        ("in_thread", "thread"),
    ];
    large.iter().for_each(|(function, mark)| near(function, mark, "peak", 1, 1_000_000));

    let stack = list(&profile.sites_at("small_objects", "small")[0]["stack"]);
    assert!(
        is_at(&stack[1], "exercise", "exercise") && is_at(&stack[2], "<module>", "module"),
        "{stack:?}"
    );

    let mixed = profile.site("without_gil");
    let mut frames = list(&mixed["stack"]).iter();
    let in_order = frames.any(|frame| is_at(frame, "called_back", "inner"))
        && frames.any(|frame| frame["function"] == "call_back")
        && frames.any(|frame| is_at(frame, "through_c", "outer"))
        && frames.any(|frame| is_at(frame, "<module>", "module"));
    assert!(in_order, "{start:?}: {:?}", functions(mixed));

    let deepest = profile.sites_at("recurse", "deep")[0];
    assert_eq!(
        functions(deepest).iter().position(|&name| name == "exercise"),
        Some(101),
        "{start:?}"
    );

    for number in 1..=20 {
        let frame = &profile.sites_in(&format!("made_{number}"))[0]["stack"][0];
        assert!(frame["line"] == 100 * number + 1 && frame["file"] == "made-🐍.py", "{frame}");
    }
    assert_eq!(profile.python_notes(), [""; 0]);
}

/// Threads without the GIL allocate all through the interpreter's finalization.
fn check_ending(python: &OsStr) {
    let script = "import _thread, ctypes, sys, time
churn = ctypes.CDLL(sys.argv[1]).churn
def spin(): churn()
for _ in range(2): _thread.start_new_thread(spin, ())
time.sleep(0.3)";
    let profile =
        record(&["--sample-bytes=16KiB"], python, &["-Sc", script, library().to_str().unwrap()]);
    assert!(profile.sites_in("churn").iter().any(|site| functions(site).contains(&"spin")));
}

/// The system supplies the libraries.
fn install(name: &str, package: &str) -> PathBuf {
    from_conda(&format!("python-{name}"), &["--no-deps", package], |prefix| {
        // A copy, since the file is a link into the package cache. Its DWARF takes seconds to read.
        let files = ["bin/python-stripped", "bin/python3"].map(|it| prefix.join(it));
        command("strip").arg("-o").args(files).succeeds();
    })
}

#[test]
#[ignore = "needs micromamba"]
fn generated_code_neither_repeats_nor_reorders_pythons_frames() {
    let python = install("3.14", "python=3.14.*=*_cp314").join("bin/python-stripped");
    let script = "def inner(): return bytes(2000)
def middle():
    for _ in range(20_000): sorted([1], key=lambda _: len(inner()))
def outer(): middle()
outer()";
    for variable in ["PYTHON_JIT=1", "PYTHONPERFSUPPORT=1"] {
        let profile = record(&[], "env", &[variable, python.to_str().unwrap(), "-Sc", script]);
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", profile.processes()[0]["pid"]));
        let sites = profile.sites_in("inner");
        assert!(!sites.is_empty(), "{}", profile.outcome);
        for names in sites.into_iter().map(functions) {
            assert_eq!(
                names[..5],
                ["inner", "middle.<locals>.<lambda>", "middle", "outer", "<module>"]
            );
            assert!(
                names[5..].iter().all(|name| name.contains("libc") || name.contains("_start")),
                "{names:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs micromamba"]
fn every_supported_version_is_read_and_others_get_a_note() {
    let embedder = build("embedded_python.c", &["-ldl"]);
    for minor in 9..=14 {
        let build = if minor < 13 { "cpython".into() } else { format!("cp3{minor}") };
        let prefix = install(&format!("3.{minor}"), &format!("python=3.{minor}.*=*_{build}"));
        let python = prefix.join("bin/python-stripped");
        check_script(&[python.as_ref(), "-I".as_ref()], 0);
        check_ending(python.as_ref());
        if minor == 10 {
            let shared = prefix.join("lib/libpython3.10.so");
            check_script(&[embedder.as_ref(), shared.as_ref(), python.as_ref()], 0);
        }
    }
    let others = [
        ("3.8", "python=3.8.*=*_cpython", "not a release of CPython 3.9 to 3.14"),
        ("3.13t", "python=3.13.*=*_cp313t", "free-threaded"),
    ];
    for (name, package, note) in others {
        let python = install(name, package).join("bin/python-stripped");
        let profile = record(&[], python, &["-c", "def grow(): bytearray(50_000_000)\ngrow()"]);
        profile.outcome.says(note);
        assert!(profile.sites_in("grow").is_empty());
    }
}

#[test]
#[ignore = "needs python3"]
fn objects_count_under_the_line_that_made_them() {
    check_script(&[SYSTEM_PYTHON, "-E"].map(OsStr::new), 0);
    check_ending(SYSTEM_PYTHON.as_ref());
}

#[test]
#[ignore = "needs python3"]
fn objects_count_once_with_any_of_pythons_allocators() {
    check_script(&["env", "PYTHONMALLOC=malloc", SYSTEM_PYTHON].map(OsStr::new), 0);
    check_script(&[SYSTEM_PYTHON, "-Xdev"].map(OsStr::new), 24);
}

#[test]
#[ignore = "needs python3"]
fn sampling_finds_a_peak_of_small_objects() {
    let script = "def grow(): return [b'x' * (67 + i % 1) for i in range(400_000)]
grow()
later = bytearray(20_000_000)";
    let options = ["--sample-bytes=16KiB", "--heap=system"];
    let profile = record(&options, SYSTEM_PYTHON, &["-c", script]);
    let sites = list(&profile.report["sites"]).iter();
    let in_grow = sites.filter(|site| functions(site).contains(&"grow"));
    let peak: u64 = in_grow.map(|site| site["peak"]["bytes"].as_u64().unwrap()).sum();
    assert!(peak.abs_diff(43_500_000) < 4_000_000, "{peak}\n{}", profile.outcome);
}

/// By default the hooks move each sample to `malloc`, and do not see its end.
#[test]
#[ignore = "needs python3"]
fn rare_samples_end_with_their_objects_and_change_none() {
    let script = "import os, sys
def make(i): return b'%067d' % i
def keep(): return [make(i) for i in range(600_000)]
def drop(): return [make(i) for i in range(600_000)]
def resize(): return [tuple(it for it in [i] * 25) for i in range(300_000)]
kept = keep()
blocks = sys.getallocatedblocks()
assert drop() == kept and abs(sys.getallocatedblocks() - blocks) < 20
assert all(it == (i,) * 25 for i, it in enumerate(resize()))
os._exit(0)";
    check_rare_samples(&record(&[], SYSTEM_PYTHON, &["-c", script]));
    check_rare_samples(&record(&[], SYSTEM_PYTHON, &["-Xdev", "-c", script]));
}

fn check_rare_samples(profile: &Recorded) {
    let bytes = |function: &str, figure: &str| -> u64 {
        let sites = list(&profile.report["sites"]).iter();
        let sites = sites.filter(|site| functions(site).contains(&function));
        sites.map(|site| site[figure]["bytes"].as_u64().unwrap()).sum()
    };
    assert!(bytes("keep", "live").abs_diff(65_000_000) < 30_000_000, "{}", profile.outcome);
    for function in ["drop", "resize"] {
        assert!(bytes(function, "allocated") > 30_000_000, "{}", profile.outcome);
        assert!(bytes(function, "live") < 5_000_000, "{function}\n{}", profile.outcome);
    }
}

#[test]
#[ignore = "needs python3"]
fn the_script_keeps_its_allocator_and_environment() {
    let script = "import os, sys, tracemalloc
assert 'PYTHONMALLOC' not in os.environ
tracemalloc.start()
before = sys.getallocatedblocks()
objects = [object() for _ in range(10_000)]
assert 10_000 <= sys.getallocatedblocks() - before < 10_100
assert tracemalloc.get_traced_memory()[0] > 160_000
tracemalloc.stop()
def afterwards(size): return [b'x' * size, b'y' * size]
afterwards(67)";
    let profile = record(&["--exact"], SYSTEM_PYTHON, &["-ISc", script]);
    assert!(profile.sum("afterwards", "allocated").1 >= 200);
}
