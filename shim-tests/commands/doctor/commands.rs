//! The way from a command to its executable.

use std::fs;
use std::os::unix::fs::symlink;

use super::{doctor, report, ruled_out};
use crate::support::install::{executable, install, whose_malloc};
use crate::support::{Run, mishim, scratch};

#[test]
fn path_links_scripts_and_env_are_followed() {
    let folder = scratch();
    let at = |name| folder.path().join(name);
    let real = install(&whose_malloc(&["-DOWN_MALLOC"]), at("real")).canonicalize().unwrap();
    symlink("real", at("language")).unwrap();
    // A file that cannot be executed does not end the search.
    fs::create_dir(at("first")).unwrap();
    fs::write(at("first/tool"), "").unwrap();
    let path = std::env::join_paths([at("first"), at("")]).unwrap();
    let first_lines = [
        format!("#! {}  -x \n", at("language").display()),
        "#!/usr/bin/env language\n".into(),
        "#!/usr/bin/env -S A=1 language -x\n".into(),
    ];
    for line in first_lines {
        executable(&line, at("tool"));
        let report = report(doctor("tool").env("PATH", &path));
        assert_eq!(report["executable"], real.to_str().unwrap(), "{line}");
        assert_eq!(report["preloadable"], false);
        mishim(["run", "tool"]).env("PATH", &path).succeeds().says("language defines malloc");
    }
}

#[test]
fn env_that_drops_the_preload_is_noticed() {
    let program = whose_malloc(&[]);
    for option in ["-i", "-uLD_PRELOAD", "LD_PRELOAD="] {
        ruled_out(doctor("env").arg(option).arg(&program), "env-drops-preload");
    }
    assert_eq!(report(doctor("env").arg("A=1").arg(&program))["preloadable"], true);
}

#[test]
fn a_rustup_proxy_leads_to_the_toolchain_that_rustup_would_choose() {
    let folder = scratch();
    let home = folder.path().canonicalize().unwrap();
    install(&whose_malloc(&[]), home.join("bin/rustup"));
    symlink("rustup", home.join("bin/rustc")).unwrap();
    fs::write(home.join("settings.toml"), "default_toolchain = 'usual'").unwrap();
    let tool =
        |name| install(&whose_malloc(&[]), home.join(format!("toolchains/{name}/bin/rustc")));
    let leads_to = |name, arguments: &[&str]| {
        let expected = tool(name);
        let mut doctor = doctor(home.join("bin/rustc"));
        doctor.args(arguments).env("RUSTUP_HOME", &home).env_remove("RUSTUP_TOOLCHAIN");
        assert_eq!(report(doctor.current_dir(&home))["executable"], expected.to_str().unwrap());
    };
    leads_to("usual", &[]);
    fs::write(home.join("rust-toolchain.toml"), "[toolchain]\nchannel = 'pinned'").unwrap();
    leads_to("pinned", &[]);
    leads_to("named", &["+named"]);
}

#[test]
fn a_broken_script_is_explained() {
    let folder = scratch();
    let script = folder.path().join("script");
    let cases = [
        ("#!/no/such/shell\n".to_owned(), "/no/such/shell"),
        ("#!/bin/sh\r\n".into(), "carriage return"),
        ("#!\n".into(), "no interpreter"),
        (format!("#!{}\n", script.display()), "more than 12 scripts"),
    ];
    for (content, words) in cases {
        let cause = ruled_out(&mut doctor(executable(content, &script)), "no-interpreter");
        assert!(cause.contains(words), "{cause}");
    }
    fs::write(folder.path().join("plain"), "true\n").unwrap();
    ruled_out(&mut doctor(folder.path().join("plain")), "not-executable");
}

#[test]
fn a_missing_command_and_a_wrong_use_fail() {
    doctor("no-such-program").exits_with(127).says("no-such-program");
    mishim(["doctor", "--pid", "1", "--", "true"]).exits_with(2);
}

#[test]
fn the_text_gives_the_verdict_and_keeps_escapes_from_the_terminal() {
    let folder = scratch();
    let program = install(&whose_malloc(&["-DOWN_MALLOC"]), folder.path().join("a\x1b[2Jb"));
    let outcome = mishim(["doctor", "--"]).arg(&program).succeeds();
    assert!(!outcome.prints("Not preloadable").prints("defines malloc").stdout.contains('\x1b'));
    assert!(!mishim(["run", "--"]).arg(&program).succeeds().stderr.contains('\x1b'));
}
