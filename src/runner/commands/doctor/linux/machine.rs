//! `mishim doctor` on its own: the machine.

use serde_json::json;

use super::huge_pages::{self, Transparent};
use super::limits::Limits;
use super::text_of;
use crate::protocol::settings::Settings;
use crate::runner::commands::doctor::diagnosis::Diagnosis;
use crate::runner::inspect::Severity::{Error, Info, Warning};
use crate::runner::inspect::allocators::{self, Installed, Known};
use crate::runner::inspect::{self, Finding, glibc};
use crate::runner::preload::library;

pub fn machine(settings: &Settings) -> Diagnosis {
    let transparent = Transparent::read();
    let (pools, pool_findings) = huge_pages::pools();
    let limits = Limits::parse(&text_of("/proc/self/limits"));
    let installed = allocators::installed();
    let library = library::path(settings);

    let mut findings = transparent.findings();
    findings.extend(pool_findings);
    findings.extend(limits.on_heap());
    findings.extend(limits.on_locking());
    findings.extend(strict_overcommit());
    findings.extend(other_preloads());
    findings.extend(allocators::KNOWN.iter().map(|known| allocator(known, &installed)));
    findings.extend(match &library {
        Ok(_) => inspect::closed_library(settings),
        Err(error) => {
            Some(Error.finding("no-cache", format!("{error:#}"), "export MISHIM_CACHE_DIR=DIR"))
        }
    });

    let library = library.ok().map(|path| path.to_string_lossy().into_owned());
    let kernel = text_of("/proc/sys/kernel/osrelease");
    let system = format!(
        "mishim {} on Linux {} ({})",
        env!("CARGO_PKG_VERSION"),
        kernel.trim(),
        std::env::consts::ARCH
    );
    let (running, needed) = (glibc::running(), glibc::needed_by_library());
    let versions = format!("glibc {running}; the library needs {needed} or later");
    let as_json =
        |found: &Installed| json!({ "name": found.name, "path": found.path.to_string_lossy() });
    Diagnosis {
        summary: [system, versions]
            .into_iter()
            .chain(library.iter().map(|path| format!("Library: {path}")))
            .collect(),
        facts: json!({
            "library": library,
            "glibc": { "running": running, "library_needs": needed },
            "transparent_huge_pages": transparent.facts(),
            "hugetlb_pools": pools,
            "limits": limits,
            "allocators": installed.iter().map(as_json).collect::<Vec<_>>(),
        }),
        findings,
    }
}

fn allocator(Known { name, package, .. }: &Known, installed: &[Installed]) -> Finding {
    match installed.iter().find(|found| found.name == *name) {
        Some(found) => Info.finding(
            "allocator",
            format!("{name} is installed as {}", found.path.display()),
            format!("to measure it: mishim compare -a system -a mishim -a {name} -- CMD"),
        ),
        None => Info.finding(
            "allocator",
            format!("{name} is not installed; only compare would use it"),
            format!("on Debian or Ubuntu: sudo apt install {package}"),
        ),
    }
}

fn strict_overcommit() -> Option<Finding> {
    (text_of("/proc/sys/vm/overcommit_memory").trim() == "2").then(|| {
        Warning.finding(
            "strict-overcommit",
            "overcommit is strict, so mimalloc's mappings count against the commit limit before they are used",
            "if allocations fail early: sudo sysctl vm.overcommit_memory=0",
        )
    })
}

fn other_preloads() -> impl Iterator<Item = Finding> {
    let variable = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let lists = [
        ("LD_PRELOAD", variable.to_string_lossy().into_owned(), "to clear it: unset LD_PRELOAD"),
        (
            "/etc/ld.so.preload",
            text_of("/etc/ld.so.preload"),
            "to change it: sudoedit /etc/ld.so.preload",
        ),
    ];
    lists.into_iter().filter(|(_, list, _)| !list.trim().is_empty()).map(|(place, list, advice)| {
        let cause = format!("{place} already loads {} into programs", list.trim());
        Warning.finding("other-preload", cause, advice)
    })
}
