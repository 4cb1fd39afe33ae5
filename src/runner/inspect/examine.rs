//! Whether a preload can help a program, in whichever format it is.

use std::path::Path;

use anyhow::{Result, bail};

use super::{Depth, Subject, elf};
use super::{Finding, Resolved, Severity, macho, sharp};
use crate::protocol::settings::Settings;
use crate::runner::binary::Source;
use crate::runner::binary::elf::Elf;
use crate::runner::binary::macho::has_magic;
use crate::runner::os;
use crate::runner::preload::{Environment, PRELOAD_VARIABLE};

/// The findings for a whole command, the gravest first.
pub fn examine(
    resolved: &Resolved,
    settings: &Settings,
    environment: &Environment,
    depth: Depth,
) -> Vec<Finding> {
    let (started_as, on_the_way) = resolved.route.split_last().expect("a route is never empty");
    let subject =
        Subject { executable: &resolved.executable, started_as, settings, environment, depth };
    let mut findings = examine_file(subject);
    findings.extend(on_the_way.iter().filter_map(|file| macho::strips_insertion(file)));
    if resolved.drops_preload {
        findings.push(Severity::NoEffect.finding(
            "env-drops-preload",
            format!("env clears or replaces {} before {} starts", PRELOAD_VARIABLE, subject.name()),
            "put mishim after env: env ... mishim run -- PROGRAM",
        ));
    }
    let paths = || {
        let named = resolved.arguments.iter().map(Path::new).chain([Path::new(".")]);
        named.filter_map(|path| path.canonicalize().ok()).collect()
    };
    let is_set = |name: &str| environment.get(name).is_some_and(|value| !value.is_empty());
    findings.extend(sharp::finding(&resolved.executable, paths, is_set));
    if ["sh", "bash", "dash", "zsh", "ksh"].contains(&subject.name().as_str()) {
        findings.push(Severity::Info.finding(
            "shell",
            "only the shell was checked, not the programs that it starts",
            "check those by name: mishim doctor -- PROGRAM",
        ));
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

/// The findings for one executable. A file that cannot be understood is itself a finding.
pub fn examine_file(subject: Subject) -> Vec<Finding> {
    judge(subject).unwrap_or_else(|error| {
        vec![Severity::Error.finding(
            "unreadable",
            format!("cannot examine {}: {error:#}", subject.executable.display()),
            "name a readable ELF or Mach-O program or a script; if the file is damaged, install it again",
        )]
    })
}

fn judge(subject: Subject) -> Result<Vec<Finding>> {
    let source = Source::open(subject.executable)?;
    match source.read_up_to(0, 8)?.as_slice() {
        [0x7f, b'E', b'L', b'F', ..] => elf::judge(&Elf::read(source)?, subject),
        head if has_magic(head) => macho::judge(&source, subject.executable, os::MAC_PROCESSOR),
        [] => bail!("it is empty"),
        [b'M', b'Z', ..] => bail!("it is a Windows program"),
        [0xca, 0xfe, 0xba, 0xbe, ..] => bail!("it is a Java class; check the java command instead"),
        _ => bail!("it is neither a script nor an ELF or Mach-O program"),
    }
}
