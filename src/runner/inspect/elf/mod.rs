//! What glibc's loader and the shim would make of an ELF program.

mod allocators;
mod imports;

use std::path::Path;

use anyhow::Result;
use object::elf::DT_SONAME;

use super::Severity::{Error, Harmful, NoEffect, Warning};
use super::subject::file_name;
use super::{Depth, Finding, Subject, glibc, libraries, privileges};
use crate::runner::binary::elf::{Elf, Target};
use crate::runner::preload::{PRELOAD_VARIABLE, preload_entries};
use imports::importer;

/// The libraries of sanitizers that replace `malloc`. UBSan does not.
const SANITIZERS: [&str; 5] = ["asan", "tsan", "lsan", "msan", "hwasan"];

pub fn judge(program: &Elf, subject: Subject) -> Result<Vec<Finding>> {
    // The loader can be run by hand, and then honours a preload for the program that it is given.
    if program.text(DT_SONAME)?.is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-linux"))
    {
        return Ok(Vec::new());
    }
    if let Some(obstacle) = loader_obstacle(program, &subject.name()) {
        return Ok(vec![obstacle]);
    }
    let mut findings = Vec::from_iter(privileges::finding(subject.executable));
    match sanitizer(program, subject)? {
        Some(sanitizer) => findings.push(sanitizer),
        None => findings.extend(allocators::judge(program, subject)?),
    }
    if subject.depth == Depth::Thorough {
        findings.extend(limits(program, subject)?);
    }
    Ok(findings)
}

/// Why the program's loader would not take the library.
fn loader_obstacle(program: &Elf, name: &str) -> Option<Finding> {
    if program.is_library() {
        let cause = format!("{name} is a library, not a program");
        return Some(Error.finding("library", cause, "check a program that loads it"));
    }
    let Some(loader) = &program.interpreter else {
        return Some(NoEffect.finding(
            "static",
            format!("{name} is statically linked, so no library can be preloaded into it"),
            "use a dynamically linked build",
        ));
    };
    if !program.target.is_64_bit {
        let cause = format!("{name} is a 32-bit program, which cannot load the 64-bit library");
        return Some(Harmful.finding("32-bit", cause, "use a 64-bit build"));
    }
    if program.target != Target::OURS {
        let cause = format!("{name} is built for another processor ({})", program.target);
        let advice = format!("use a build for {}", Target::OURS);
        return Some(Harmful.finding("other-processor", cause, advice));
    }
    if file_name(loader).contains("musl") {
        let cause = format!("{name} uses musl, and the library needs glibc");
        return Some(Harmful.finding("musl", cause, "use a build for glibc"));
    }
    if !loader.exists() {
        let cause = format!("{name} needs the loader {}, which is missing", loader.display());
        return Some(Error.finding("missing-loader", cause, "use a build for this system"));
    }
    glibc::too_old(loader, name)
}

fn sanitizer(program: &Elf, subject: Subject) -> Result<Option<Finding>> {
    let preloads = subject.environment.get(PRELOAD_VARIABLE).unwrap_or_default();
    let mut libraries = program.needed()?;
    libraries.extend(preload_entries(&preloads).map(Into::into));
    let names: Vec<_> = libraries.iter().map(|library| file_name(Path::new(library))).collect();
    let has_own_malloc = program.defines("malloc")?;
    for tool in SANITIZERS {
        let stems = [format!("lib{tool}."), format!("libclang_rt.{tool}")];
        if names.iter().any(|name| stems.iter().any(|stem| name.starts_with(stem)))
            || (has_own_malloc && program.defines(&format!("__{tool}_init"))?)
        {
            let cause = format!(
                "{} runs under a sanitizer ({tool}), whose allocator must come first",
                subject.name()
            );
            return Ok(Some(Harmful.finding(
                "sanitizer",
                cause,
                "use a build without the sanitizer",
            )));
        }
    }
    Ok(None)
}

/// What the program and its libraries may do that limits the shim.
fn limits(program: &Elf, subject: Subject) -> Result<Vec<Finding>> {
    let libraries = libraries::loaded_by(subject.executable, subject.environment)?;
    let name = subject.name();
    let mut findings = Vec::new();
    for missing in &libraries.missing {
        let cause = format!("{name} needs {}, which was not found", missing.display());
        let advice = "install it, or add its folder to LD_LIBRARY_PATH";
        findings.push(Error.finding("missing-library", cause, advice));
    }
    let importer = importer(subject.started_as, &libraries.found, |symbol| symbol == "mlockall");
    findings.extend(importer.map(|(file, _)| locks_memory(&file)));
    if libraries.found.iter().any(|library| file_name(library).starts_with("libseccomp.")) {
        findings.push(Warning.finding(
            "seccomp",
            format!("{name} links libseccomp; the shim adapts to filters installed through libc, but cannot see inline system calls"),
            "if it dies of SIGSYS, try --huge-pages=never --start-after=0, and failing that --heap=system",
        ));
    }
    findings.extend(allocators::looks_for_another(subject.started_as, &libraries.found));
    let changes_user = ["setuid", "seteuid", "setreuid", "setresuid"];
    if rustix::process::geteuid().is_root()
        && program.imports()?.iter().any(|symbol| changes_user.contains(&symbol.as_str()))
    {
        findings.extend(crate::runner::inspect::closed_library(subject.settings));
    }
    Ok(findings)
}

fn locks_memory(file: &str) -> Finding {
    Warning.finding(
        "mlockall",
        format!("{file} can call mlockall; that also locks a few MiB of mimalloc's and any counters, and with MCL_FUTURE mimalloc stops growing"),
        "if the call fails, raise the limit on locked memory (ulimit -l), or use --heap=system",
    )
}
