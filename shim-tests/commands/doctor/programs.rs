//! Each kind of ELF program: what doctor predicts, and what `run` then does.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::{doctor, found, ids, report, ruled_out};
use crate::support::install::{executable, install, whose_malloc};
use crate::support::{Outcome, RUNNER, Run, command, compile, mishim, scratch, source};

const NOBODY: u32 = 65534;

fn run(program: &Path) -> Outcome {
    mishim(["run", "--"]).arg(program).succeeds()
}

/// `run` warns in one line that holds `words`, and the program works without the shim's malloc.
#[track_caller]
fn assert_bypassed(program: &Path, id: &str, words: &str) {
    assert!(ruled_out(&mut doctor(program), id).contains(words));
    let outcome = run(program);
    assert_eq!(outcome.says(words).stderr.lines().count(), 1, "{outcome}");
    assert!(!outcome.stdout.is_empty() && !outcome.stdout.contains("libmishim"), "{outcome}");
}

/// A program in `folder` that links a stand-in library, which defines malloc and `function`.
fn linked_with(folder: &Path, library: &str, function: &str, flags: &[&str]) -> PathBuf {
    let own = [format!("-Wl,-soname,{library}"), format!("-DOWN_FUNCTION={function}")];
    let built = compile(
        &source("support/programs/allocator_library.c"),
        &["-shared", "-fPIC", &own[0], &own[1]],
    );
    install(&built, folder.join("lib").join(library));
    let link = ["-Wl,--no-as-needed,-rpath,$ORIGIN/lib", built.to_str().unwrap()];
    install(&whose_malloc(&[flags, &link].concat()), folder.join("program"))
}

#[test]
fn an_ordinary_program_is_preloadable_and_runs_without_a_word() {
    for flags in [&[][..], &["-Wl,--hash-style=sysv"], &["-s"]] {
        let program = whose_malloc(flags);
        let report = report(&mut doctor(&program));
        assert_eq!((&report["preloadable"], ids(&report)), (&true.into(), vec![]));
        assert_eq!(run(&program).prints("libmishim").stderr, "");
    }
}

#[test]
fn taking_the_address_of_malloc_is_not_defining_it() {
    let program = compile(&source("support/programs/whose_malloc.c"), &["-fno-pie", "-no-pie"]);
    assert_eq!(report(&mut doctor(program))["preloadable"], true);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_that_brings_its_own_glibc() {
    for (newest, is_too_old) in [("2.12", true), ("2.17", false)] {
        let folder = scratch();
        let loader = install("/lib64/ld-linux-x86-64.so.2".as_ref(), folder.path().join("ld.so"));
        // Only this stand-in's versions are read. The copied loader finds the real libc.
        let versions = folder.path().join("versions");
        fs::write(&versions, format!("GLIBC_2.2.5 {{}}; GLIBC_{newest} {{}};")).unwrap();
        let script = format!("-Wl,--version-script={}", versions.display());
        let libc =
            compile(&source("support/programs/first_calloc.c"), &["-shared", "-fPIC", &script]);
        install(&libc, folder.path().join("libc.so.6"));
        let program = whose_malloc(&[&format!("-Wl,--dynamic-linker={}", loader.display())]);
        if is_too_old {
            assert_bypassed(&program, "old-glibc", "older than the glibc 2.17");
            let mut setup = mishim(["setup", "wrapper", "--lib-dir"]);
            setup.arg(folder.path()).arg(&program).exits_with(125).says("older than the glibc");
        } else {
            assert_eq!(run(&program).prints("libmishim").stderr, "");
        }
    }
}

#[test]
fn static_programs() {
    for flag in ["-static", "-static-pie"] {
        let program =
            compile(&source("support/programs/whose_malloc.c"), &["-DSTATIC", "-fPIE", flag]);
        assert_bypassed(&program, "static", "statically linked");
    }
}

#[test]
fn a_program_that_defines_malloc() {
    for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        assert_bypassed(
            &whose_malloc(&["-DOWN_MALLOC", "-s", style]),
            "own-malloc",
            "defines malloc",
        );
    }
}

#[test]
fn a_program_that_calls_its_allocator_by_name_runs_without_the_shim() {
    let libraries = [
        ("libjemalloc.so.2", "sdallocx"),
        ("libmimalloc.so.2", "mi_free"),
        ("libtcmalloc.so.4", "tc_free"),
    ];
    for (library, function) in libraries {
        let folder = scratch();
        let program =
            linked_with(folder.path(), library, function, &[&format!("-DCALLS={function}")]);
        assert_bypassed(&program, "allocator-api", function);
        // Counting leaves the heap alone, so nothing can go wrong.
        let counted = mishim(["run", "--heap=system", "--"]).arg(&program).succeeds();
        assert_eq!(counted.prints("libmishim").stderr, "");
    }
}

#[test]
fn a_program_that_only_links_an_allocator_gets_the_shim() {
    let folder = scratch();
    let program = linked_with(folder.path(), "libjemalloc.so.2", "mallctl", &[]);
    let report = report(&mut doctor(&program));
    assert_eq!((&report["preloadable"], ids(&report)), (&true.into(), vec!["linked-allocator"]));
    run(&program).prints("libmishim");
}

#[test]
fn limits_are_warnings_from_doctor_and_nothing_from_run() {
    let folder = scratch();
    let cases = [
        (whose_malloc(&["-DCALLS=mlockall"]), "mlockall"),
        (whose_malloc(&["-DTEXT=\"<jemalloc>: \""]), "second-allocator"),
        (linked_with(folder.path(), "libseccomp.so.2", "seccomp_load", &[]), "seccomp"),
    ];
    for (program, id) in cases {
        let report = report(&mut doctor(&program));
        assert_eq!(report["preloadable"], true);
        assert_eq!(found(&report, id, "severity"), "warning");
        assert_eq!(run(&program).prints("libmishim").stderr, "");
    }
}

#[test]
fn a_missing_library_is_named_until_the_library_path_holds_it() {
    let folder = scratch();
    let program = linked_with(folder.path(), "libhelper.so", "help", &[]);
    let moved = folder.path().join("moved");
    fs::rename(folder.path().join("lib"), &moved).unwrap();
    assert!(ruled_out(&mut doctor(&program), "missing-library").contains("libhelper.so"));
    assert_eq!(report(doctor(&program).env("LD_LIBRARY_PATH", &moved))["preloadable"], true);
}

#[test]
fn truncated_and_foreign_files_get_a_clear_message() {
    let folder = scratch();
    let whole = fs::read(whose_malloc(&[])).unwrap();
    let mut other_machine = whole.clone();
    other_machine[18..20].copy_from_slice(&243u16.to_le_bytes());
    let object = fs::read(compile(&source("support/programs/hold_heap.c"), &["-c"])).unwrap();
    let cases: [(&[u8], _, _); 9] = [
        (&whole[..5], "unreadable", "truncated"),
        (&whole[..100], "unreadable", "truncated"),
        (&whole[..2000], "unreadable", "truncated"),
        (b"", "unreadable", "empty"),
        (b"MZ\x90\0\x03", "unreadable", "Windows"),
        (b"\xca\xfe\xba\xbe\0\0\0\x3d", "unreadable", "Java"),
        (b"\x1f\x8b\x08\0\0", "unreadable", "neither a script nor"),
        (&object, "unreadable", "not a program"),
        (&other_machine, "other-processor", "machine 243"),
    ];
    for (content, id, words) in cases {
        let cause = ruled_out(&mut doctor(executable(content, folder.path().join("file"))), id);
        assert!(cause.contains(words), "{cause}");
    }
    let pipe = folder.path().join("pipe");
    command("mkfifo").arg(&pipe).succeeds();
    for path in [&pipe, folder.path()] {
        assert!(ruled_out(&mut doctor(path), "unreadable").contains("not a regular file"));
    }
}

#[test]
#[ignore = "needs gcc's sanitizer runtimes"]
fn sanitized_programs() {
    assert_bypassed(&whose_malloc(&["-fsanitize=address"]), "sanitizer", "asan");
    assert_bypassed(&whose_malloc(&["-fsanitize=leak"]), "sanitizer", "lsan");
    ruled_out(&mut doctor(whose_malloc(&["-fsanitize=thread"])), "sanitizer");
    let inside = whose_malloc(&["-fsanitize=address", "-static-libasan", "-s"]);
    assert_bypassed(&inside, "own-malloc", "defines malloc");
    assert!(ruled_out(&mut doctor(inside), "own-malloc").contains("sanitizer"));
    run(&whose_malloc(&["-fsanitize=undefined"])).prints("libmishim");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs gcc-multilib"]
fn a_32_bit_program() {
    assert_bypassed(&whose_malloc(&["-m32"]), "32-bit", "32-bit");
}

#[test]
#[ignore = "needs musl-tools"]
fn a_musl_program() {
    let folder = scratch();
    let program = folder.path().join("program");
    let file = source("support/programs/whose_malloc.c");
    command("musl-gcc").args(["-D_GNU_SOURCE", "-o"]).args([&program, &file]).succeeds();
    assert_bypassed(&program, "musl", "musl");
}

#[test]
#[ignore = "needs redis-server and rustup's rustc"]
fn redis_and_rustc() {
    assert!(
        ruled_out(&mut doctor("redis-server"), "allocator-api")
            .starts_with("redis-server calls jemalloc")
    );
    assert!(ruled_out(&mut doctor("rustc"), "own-malloc").contains("jemalloc"));
}

#[test]
#[ignore = "needs root and setcap"]
fn privileged_programs_are_judged_for_the_user_who_asks() {
    let folder = scratch();
    command("chmod").arg("755").arg(folder.path()).succeeds();
    let runner = install(RUNNER.as_ref(), folder.path().join("mishim"));
    let library = mishim(["lib", "--install"]).arg(folder.path()).succeeds().stdout;
    let grants = [
        ("setuid", ["chmod", "u+s"]),
        ("setgid", ["chmod", "g+s"]),
        ("capabilities", ["setcap", "cap_wake_alarm+p"]),
    ];
    for (id, [tool, change]) in grants {
        let program = install(&whose_malloc(&[]), folder.path().join(id));
        command(tool).arg(change).arg(&program).succeeds();
        for user in [0, NOBODY] {
            let mut asks = command(&runner);
            let report =
                report(asks.args(["doctor", "--json", "--"]).arg(&program).uid(user).gid(user));
            let real =
                command(&program).env("LD_PRELOAD", library.trim()).uid(user).gid(user).succeeds();
            assert_eq!(
                report["preloadable"],
                real.stdout.contains("libmishim"),
                "{user}: {report:#}"
            );
            assert_eq!(
                found(&report, id, "severity"),
                if user == 0 { "warning" } else { "no-effect" }
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_program_that_changes_user_is_told_of_a_closed_library() {
    let cache = scratch();
    command("chmod").arg("700").arg(cache.path()).succeeds();
    let mut doctor = doctor(whose_malloc(&["-DCALLS=setuid"]));
    let report = report(doctor.env("MISHIM_CACHE_DIR", cache.path()));
    assert!(found(&report, "closed-library", "advice").contains("mishim lib --install"));
}
