//! Programs that bring an allocator of their own, compiled in or as a library.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::imports::importer;
use crate::protocol::boost::Boost;
use crate::protocol::settings::Heap;
use crate::runner::binary::elf::Elf;
use crate::runner::inspect::Severity::{Harmful, Info, NoEffect, Warning};
use crate::runner::inspect::builtin::{self, Builtin};
use crate::runner::inspect::subject::file_name;
use crate::runner::inspect::{Depth, Finding, Subject, libraries};

/// An allocator's library, and the functions beyond the standard ones that assume its heap.
struct Family {
    stem: &'static str,
    builtin: Builtin,
    owns: fn(&str) -> bool,
}

const FAMILIES: [Family; 3] = [
    Family {
        stem: "libjemalloc",
        builtin: Builtin::Jemalloc,
        owns: |symbol| {
            let verb = symbol.strip_suffix("allocx");
            verb.is_some_and(|verb| verb.len() <= 2) || symbol.starts_with("mallctl")
        },
    },
    Family {
        stem: "libmimalloc",
        builtin: Builtin::Mimalloc,
        owns: |symbol| symbol.starts_with("mi_"),
    },
    Family {
        stem: "libtcmalloc",
        builtin: Builtin::Tcmalloc,
        owns: |symbol| {
            symbol.starts_with("tc_") || symbol.contains("MallocExtension") || symbol == "nallocx"
        },
    },
];

pub fn judge(program: &Elf, subject: Subject) -> Result<Vec<Finding>> {
    let name = subject.name();
    let builtin = if subject.depth == Depth::Thorough { builtin::find(program)? } else { None };
    if program.defines("malloc")? {
        let which = builtin.map_or("its own allocator", Builtin::description);
        let cause = format!("{name} defines malloc and keeps {which}");
        return Ok(vec![NoEffect.finding("own-malloc", cause, advice(builtin, subject))]);
    }
    let mut findings = Vec::from_iter(linked_allocator(program, subject)?);
    findings.extend(builtin.map(|builtin| {
        let which = builtin.description();
        let cause =
            format!("{name} carries {which}, so the shim gets only what still goes to malloc");
        Warning.finding("second-allocator", cause, advice(Some(builtin), subject))
    }));
    Ok(findings)
}

fn linked_allocator(program: &Elf, subject: Subject) -> Result<Option<Finding>> {
    let needed = program.needed()?;
    let is_linked = |family: &&Family| {
        needed.iter().any(|library| file_name(library.as_ref()).starts_with(family.stem))
    };
    let Some(family) = FAMILIES.iter().find(is_linked) else { return Ok(None) };
    let libraries = libraries::loaded_by(subject.executable, subject.environment)?.found;
    let (own, others): (Vec<_>, Vec<_>) =
        libraries.into_iter().partition(|library| file_name(library).starts_with(family.stem));
    let Some(library) = own.first() else { return Ok(None) };
    // Without a malloc of its own, or with it left in place, no block can reach the wrong heap.
    if !Elf::open(library)?.defines("malloc")? || keeps_system_heap(subject) {
        return Ok(None);
    }
    let allocator = &family.stem["lib".len()..];
    Ok(Some(match importer(subject.started_as, &others, family.owns) {
        Some((file, symbol)) => Harmful.finding(
            "allocator-api",
            format!("{file} calls {allocator}'s own functions, such as {symbol}, and they do not know the shim's blocks"),
            format!("{}; --heap=system can still count and profile it", advice(Some(family.builtin), subject)),
        ),
        None => Info.finding(
            "linked-allocator",
            format!("{} links {allocator}, and the shim would take over its malloc", subject.name()),
            "see which is faster: mishim compare -- CMD",
        ),
    }))
}

/// folly, RocksDB and others test whether an allocator's own functions are there.
pub fn looks_for_another(executable: &Path, libraries: &[PathBuf]) -> Option<Finding> {
    let is_linked =
        |family: &Family| libraries.iter().any(|it| file_name(it).starts_with(family.stem));
    let mut files = std::iter::once(executable).chain(libraries.iter().map(PathBuf::as_path));
    files.find_map(|file| {
        let symbols = Elf::open(file).ok()?.weak_imports().ok()?;
        let is_sought = |family: &&Family| !is_linked(family) && symbols.iter().any(|it| (family.owns)(it));
        let allocator = &FAMILIES.iter().find(is_sought)?.stem["lib".len()..];
        Some(Warning.finding(
            "looks-for-allocator",
            format!("{} looks for {allocator}, and under the shim behaves as it does on glibc", file_name(file)),
            format!("set by hand what it would choose for {allocator}, and compare: mishim compare -a {allocator} -a mishim -- CMD"),
        ))
    })
}

fn keeps_system_heap(subject: Subject) -> bool {
    let paths =
        [subject.executable, subject.started_as].map(|path| path.as_os_str().as_encoded_bytes());
    subject.settings.heap == Heap::System || !subject.settings.selects(&paths)
}

fn advice(builtin: Option<Builtin>, subject: Subject) -> &'static str {
    let is_boosted = subject.settings.boosts.contains(Boost::BuiltinPages);
    match builtin {
        Some(Builtin::Sanitizer) => "use a build without the sanitizer",
        Some(Builtin::Go | Builtin::Tcmalloc) => "only a rebuild can replace that heap",
        Some(_) if is_boosted => "builtin-pages asks that allocator for huge pages",
        Some(_) => "--boost=builtin-pages gives that allocator huge pages",
        None if is_boosted => "builtin-pages applies if that is jemalloc or mimalloc",
        None => "--boost=builtin-pages can help if that is jemalloc or mimalloc",
    }
}
