//! The prediction for macOS programs, from files that are built here.

use std::fs;
use std::path::Path;

use super::macho_file::{ARM64E, MachO, X86_64, der_entitlement, fat, xml_entitlement};
use super::{doctor, found, ids, report, ruled_out};
use crate::support::install::executable;
use crate::support::{Run, command, scratch};

const PLAIN: MachO = MachO::PLAIN;
const HARDENED: Option<u32> = Some(0x1_0000);
const VARIABLES: &str = "allow-dyld-environment-variables";
const ANY_LIBRARY: &str = "disable-library-validation";

/// The ids of what stands in the way, joined by spaces.
fn obstacles_of(path: &Path) -> String {
    let report = report(&mut doctor(path));
    let mut ids = ids(&report);
    assert_eq!(ids.pop(), Some("macos-prediction"), "{report:#}");
    assert_eq!(report["preloadable"], ids.is_empty());
    ids.join(" ")
}

fn obstacles(content: Vec<u8>) -> String {
    let folder = scratch();
    let path = folder.path().join("program");
    fs::write(&path, content).unwrap();
    obstacles_of(&path)
}

#[test]
fn each_kind_of_evidence_has_its_verdict() {
    let hardened = |entitlements| MachO { flags: HARDENED, entitlements, ..PLAIN };
    let cases = [
        (PLAIN, ""),
        (MachO { cpu: X86_64, flags: None, ..PLAIN }, ""),
        (MachO { section: ["__RESTRICT", "__restrict"], ..PLAIN }, "restricted"),
        (MachO { section: ["__RESTRICT", "__other"], ..PLAIN }, ""),
        (MachO { flags: Some(0x800), ..PLAIN }, "restricted"),
        (MachO { platform: 15, ..PLAIN }, "system-binary"),
        (MachO { flags: Some(0x2000), ..PLAIN }, "library-validation"),
        (hardened(vec![]), "hardened-runtime"),
        (hardened(vec![xml_entitlement(VARIABLES, false)]), "hardened-runtime"),
        (hardened(vec![xml_entitlement(VARIABLES, true)]), "library-validation"),
        (hardened(vec![xml_entitlement(VARIABLES, true), der_entitlement(ANY_LIBRARY)]), ""),
        (MachO { cpu: ARM64E, ..PLAIN }, "arm64e"),
        (MachO { cpu: ARM64E, platform: 15, ..PLAIN }, "system-binary"),
        (MachO { cpu: [7, 3], ..PLAIN }, "other-processor"),
    ];
    for (index, (file, expected)) in cases.into_iter().enumerate() {
        assert_eq!(obstacles(file.bytes()), expected, "case {index}");
    }
}

#[test]
fn a_fat_file_is_judged_by_the_slices_that_macs_pick() {
    let with = |cpu| MachO { cpu, ..PLAIN };
    assert_eq!(obstacles(fat(&[with([7, 3]), with(X86_64), with(ARM64E), PLAIN])), "");
    assert_eq!(obstacles(fat(&[with(X86_64), with(ARM64E)])), "arm64e");
    assert_eq!(obstacles(fat(&[with([7, 3]), with([18, 0])])), "other-processor");
    assert_eq!(
        obstacles(fat(&[MachO { flags: HARDENED, ..with(X86_64) }, PLAIN])),
        "hardened-runtime"
    );
}

#[test]
fn a_setuid_file_is_ignored() {
    let folder = scratch();
    let path = executable(PLAIN.bytes(), folder.path().join("program"));
    command("chmod").arg("u+s").arg(&path).succeeds();
    assert_eq!(obstacles_of(&path), "setuid");
}

#[test]
fn the_systems_env_loses_the_library_for_the_interpreter_behind_it() {
    let folder = scratch();
    let env = executable(MachO { platform: 15, ..PLAIN }.bytes(), folder.path().join("env"));
    executable(PLAIN.bytes(), folder.path().join("python3"));
    let script = executable(format!("#!{} python3\n", env.display()), folder.path().join("script"));
    let report = report(doctor(script).env("PATH", folder.path()));
    assert_eq!(report["preloadable"], false);
    assert!(found(&report, "system-binary", "advice").contains("name the interpreter directly"));
}

#[test]
fn a_truncated_file_is_called_truncated() {
    let folder = scratch();
    for whole in [PLAIN.bytes(), fat(&[PLAIN])] {
        for length in [12, 100, whole.len() - 1] {
            let path = executable(&whole[..length], folder.path().join("program"));
            assert!(ruled_out(&mut doctor(path), "unreadable").contains("truncated"));
        }
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn a_real_linkers_output_reads_the_same_way() {
    let folder = scratch();
    let link = |text: &str| {
        fs::write(folder.path().join("main.c"), format!("{text}\nint main(void) {{ return 0; }}"))
            .unwrap();
        let arguments = "-target arm64-apple-macos11 -mlinker-version=600 -nostdlib -fuse-ld=lld main.c -o program";
        command("clang").args(arguments.split(' ')).current_dir(&folder).succeeds();
        fs::read(folder.path().join("program")).unwrap()
    };
    let mut plain = link("");
    assert_eq!(obstacles(plain.clone()), "");
    assert_eq!(
        obstacles(link("__attribute__((section(\"__RESTRICT,__restrict\"))) char mark = 1;")),
        "restricted"
    );
    let directory =
        plain.windows(4).position(|bytes| bytes == 0xfade_0c02u32.to_be_bytes()).unwrap();
    plain[directory + 13] |= 1;
    assert_eq!(obstacles(plain.clone()), "hardened-runtime");
    plain[directory + 38] = 15;
    assert_eq!(obstacles(plain), "system-binary");
}
