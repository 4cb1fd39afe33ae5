//! Programs that run to their end. Each is a shell script, run in an empty folder.

use std::path::Path;

use super::Mode;
use crate::support::{Outcome, Run, WINDOW, command, compile, scratch, source};

fn run_script(prefix: &[&str], program: &str, script: &str, folder: &Path) -> Outcome {
    let words = [prefix, &["sh", "-ec", script]].concat();
    command(words[0])
        .args(&words[1..])
        .current_dir(folder)
        .env("LD_PRELOAD", compile(&source("support/programs/observer.c"), &["-fPIC", "-shared"]))
        .env("OBSERVED", program)
        .env("INPUTS", source("real/inputs"))
        .env("HOME", folder)
        .env("LC_ALL", "C.UTF-8")
        // Debian's own programs, and none of a version manager's wrappers.
        .env("PATH", "/usr/bin:/bin")
        .succeeds()
}

fn ended_on_mimalloc(outcome: &Outcome) -> bool {
    let address = |line: &str| line.strip_prefix("observed a block at ")?.parse().ok();
    outcome.stderr.lines().filter_map(address).any(|address| WINDOW.contains(&address))
}

/// Checks that `script` prints the same in every way, and that mimalloc served its `program`.
#[track_caller]
fn same_under_the_shim(program: &str, script: &str) -> String {
    let on_glibc = run_script(&[], program, script, scratch().path());
    assert!(!on_glibc.stdout.is_empty() && !ended_on_mimalloc(&on_glibc), "{on_glibc}");
    for way in Mode::ALL {
        let folder = scratch();
        let outcome = run_script(way.prefix(), program, script, folder.path());
        assert_eq!(outcome.stdout, on_glibc.stdout, "{way:?}");
        assert!(ended_on_mimalloc(&outcome), "{way:?}: mimalloc did not serve it\n{outcome}");
        way.check_counted(folder.path(), program, 1);
    }
    on_glibc.stdout
}

#[test]
#[ignore = "needs jq"]
fn jq() {
    same_under_the_shim(
        "jq",
        r#"jq -nc '[range(30000) | {id: ., tag: "t\(. % 97)", path: [range(. % 9)]}]' > rows.json
        jq -c 'group_by(.tag) | map({tag: .[0].tag, sum: (map(.path | add) | add)})' rows.json"#,
    );
}

#[test]
#[ignore = "needs sqlite3"]
fn sqlite3() {
    let printed = same_under_the_shim("sqlite3", r#"sqlite3 -bail rows.db < "$INPUTS/rows.sql""#);
    assert!(printed.ends_with("ok\n"), "{printed}");
}

#[test]
#[ignore = "needs git"]
fn git() {
    same_under_the_shim(
        "git",
        r#"export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
        git config --global user.name test; git config --global user.email test@localhost
        git init -qb main work; cd work
        for round in 1 2 3 4; do
            for file in a b c; do seq -f "$file %g" 1 "$round" 40000 > "$file"; done
            git add .; git commit -qm "round $round"
        done
        git -c pack.threads=3 gc -q --aggressive; git fsck --strict
        git clone -q --no-local . ../copy; git -C ../copy log --stat
        git blame a | cksum; git grep --threads=3 -c 777"#,
    );
}

#[test]
#[ignore = "needs python3"]
fn python_with_ctypes() {
    same_under_the_shim("python3", r#"python3 "$INPUTS/foreign_calls.py""#);
}

#[test]
#[ignore = "needs nodejs"]
fn node() {
    same_under_the_shim("node", r#"node "$INPUTS/workers.js""#);
}

#[test]
#[ignore = "needs default-jdk-headless"]
fn java() {
    same_under_the_shim("java", r#"java -XX:-UsePerfData "$INPUTS/Buffers.java""#);
}

#[test]
#[ignore = "needs g++"]
fn a_cpp_compile() {
    same_under_the_shim(
        "cc1plus",
        r#"g++ -O1 -frandom-seed=1 -o words "$INPUTS/words.cpp"; cksum words; ./words"#,
    );
}

#[test]
#[ignore = "needs man-db"]
fn man_inside_its_seccomp_filter() {
    let printed = same_under_the_shim(
        "troff",
        r#"{ echo '.TH LONG 1'; seq -f '.SH PART%g
Some \fBbold\fP words.' 3000; } > long.1
        man --debug --local-file long.1 > page 2> log; cksum page; grep -c PART page
        grep -o -m1 'loading seccomp filter' log; grep observed log >&2"#,
    );
    assert!(printed.ends_with("3000\nloading seccomp filter\n"), "{printed}");
}
