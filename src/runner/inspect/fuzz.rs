//! Seeded damage to good files. A reader may refuse one, but must not panic or hang.

#[path = "../../../shim-tests/commands/doctor/macho_file.rs"]
mod macho_file;

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use macho_file::{ARM64E, MachO, X86_64, der_entitlement, fat, xml_entitlement};
use object::{Object, ObjectSection};

use super::{Depth, Severity, Subject, examine_file};
use crate::protocol::settings::Settings;
use crate::runner::binary::elf::Elf;
use crate::runner::preload::Environment;

const ROUNDS: usize = 4000;

/// Damages `targets` in a copy of `good`, and has `read` and the quick check look at each result.
fn fuzz(good: &[u8], targets: &[Range<u64>], read: impl Fn(&Path)) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..ROUNDS {
        file.as_file().write_all_at(good, 0).unwrap();
        for _ in 0..random.usize(1..6) {
            let values =
                [0, 1, u64::MAX, 1 << 63, random.u64(..), random.u64(..2 * good.len() as u64)];
            let (value, width) = (random.choice(values).unwrap(), 1 << random.u8(..4));
            let target = random.choice(targets).unwrap().clone();
            let offset = random.u64(target) / width * width;
            file.as_file().write_all_at(&value.to_le_bytes()[..width as usize], offset).unwrap();
        }
        if random.u8(..10) == 0 {
            file.as_file().set_len(random.u64(..good.len() as u64)).unwrap();
        }
        read(file.path());
        let findings = examine_file(Subject {
            executable: file.path(),
            started_as: file.path(),
            settings: &Settings::DEFAULT,
            environment: &Environment::default(),
            depth: Depth::Quick,
        });
        refused += usize::from(findings.iter().any(|finding| finding.severity == Severity::Error));
    }
    assert!((ROUNDS / 10..ROUNDS * 9 / 10).contains(&refused), "{refused} were refused");
}

#[test]
fn damaged_elf_files() {
    let good = std::fs::read("/bin/sh").unwrap();
    let parsed = object::File::parse(&*good).unwrap();
    let section =
        |name| parsed.section_by_name(name)?.file_range().map(|(start, size)| start..start + size);
    let mut targets = vec![0..64, 64..800];
    targets.extend([".dynamic", ".gnu.hash", ".hash", ".dynsym"].into_iter().filter_map(section));
    fuzz(&good, &targets, |path| {
        if let Ok(file) = Elf::open(path) {
            let _ = (file.needed(), file.imports(), file.defines("environ"));
        }
    });
}

#[test]
fn damaged_mach_o_files() {
    let entitlements =
        vec![xml_entitlement("allow-jit", true), der_entitlement("disable-library-validation")];
    let signed = MachO { cpu: X86_64, entitlements, ..MachO::PLAIN };
    for good in [signed.bytes(), fat(&[signed, MachO { cpu: ARM64E, ..MachO::PLAIN }])] {
        fuzz(&good, &[0..64, 0..good.len() as u64], |_| {});
    }
}
