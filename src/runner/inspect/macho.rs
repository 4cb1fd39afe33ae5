//! Predicts whether dyld would insert the library into a macOS program. It works on any system.
//!
//! The last word belongs to a closed part of macOS, and none of this has been checked on a Mac.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use object::macho::{CS_REQUIRE_LV, CS_RESTRICT, CS_RUNTIME};

use super::Finding;
use super::Severity::{Error, Harmful, Info, NoEffect};
use super::subject::file_name;
use crate::runner::binary::Source;
use crate::runner::binary::macho::{self, Cpu, Slice};

/// The id of the finding that every Mach-O file gets.
pub const PREDICTION: &str = "macos-prediction";
const OTHER_BUILD: &str = "use another build of it, such as one compiled locally";

/// On a Mac, `ours` is the one processor for which the runner has libraries.
pub fn judge(source: &Source, path: &Path, ours: Option<Cpu>) -> Result<Vec<Finding>> {
    let name = file_name(path);
    let mut findings = Vec::new();
    let slices = preferring(ours, launchable(macho::slices(source)?));
    let is_set_id = path.metadata()?.mode() & 0o6000 != 0;
    for slice in &slices {
        let name = match slices.len() {
            1 => name.clone(),
            _ => format!("{name} ({})", slice.cpu.name()),
        };
        findings.extend(
            obstacle(slice, &name, is_set_id).or_else(|| lack_of_library(slice, &name, ours?)),
        );
    }
    findings.push(Info.finding(
        PREDICTION,
        format!("{name} is a macOS program, so this is a prediction from the file alone"),
        "confirm it on a Mac: mishim run --stats -- CMD",
    ));
    Ok(findings)
}

/// Warns if `file`, which starts the real program, is one from which dyld deletes its variables.
pub fn strips_insertion(file: &Path) -> Option<Finding> {
    let source = Source::open(file).ok()?;
    let slices = launchable(macho::slices(&source).ok()?);
    let (id, reason) = slices.iter().find_map(restriction)?;
    let cause = format!("{} {reason}, so dyld deletes its variables on the way", file.display());
    Some(NoEffect.finding(
        id,
        cause,
        "name the interpreter directly: mishim run -- INTERPRETER SCRIPT",
    ))
}

/// The slices that Macs would pick: one for Apple silicon and one for Intel, or else any.
fn launchable(mut slices: Vec<Slice>) -> Vec<Slice> {
    slices.sort_by_key(|slice| slice.cpu);
    slices.dedup_by_key(|slice| slice.cpu);
    let has = |cpu| slices.iter().any(|slice| slice.cpu == cpu);
    let (has_arm64, has_several) = (has(Cpu::Arm64), slices.len() > 1);
    slices.retain(|slice| match slice.cpu {
        Cpu::Arm64 | Cpu::X86_64 => true,
        Cpu::Arm64e => !has_arm64,
        Cpu::Other => !has_several,
    });
    slices
}

/// The slices that a Mac with this processor would pick, if it has any of its own.
fn preferring(ours: Option<Cpu>, mut slices: Vec<Slice>) -> Vec<Slice> {
    let is_native = |slice: &Slice| {
        ours == Some(slice.cpu) || (ours, slice.cpu) == (Some(Cpu::Arm64), Cpu::Arm64e)
    };
    if slices.iter().any(is_native) {
        slices.retain(is_native);
    }
    slices
}

fn lack_of_library(slice: &Slice, name: &str, ours: Cpu) -> Option<Finding> {
    let (theirs, ours) = (slice.cpu.name(), ours.name());
    (theirs != ours).then(|| {
        Harmful.finding(
            "other-processor",
            format!("{name} is {theirs} and this mishim is {ours}, so dyld would abort it"),
            format!("use a build of it for {ours}, or a build of mishim for {theirs}"),
        )
    })
}

fn obstacle(slice: &Slice, name: &str, is_set_id: bool) -> Option<Finding> {
    if slice.cpu == Cpu::Other {
        let cause = format!("{name} has code for neither arm64 nor x86-64");
        return Some(Harmful.finding("other-processor", cause, OTHER_BUILD));
    }
    if !slice.is_program {
        let cause = format!("{name} is a Mach-O file, but not a program");
        return Some(Error.finding("library", cause, "check a program that loads it"));
    }
    // A restricted program never tries the library, so nothing below can happen to it.
    let set_id = is_set_id.then_some(("setuid", "is setuid or setgid"));
    if let Some((id, reason)) = set_id.or_else(|| restriction(slice)) {
        let cause = format!(
            "{name} {reason}, so dyld ignores DYLD_INSERT_LIBRARIES and hides it from its children"
        );
        return Some(NoEffect.finding(id, cause, OTHER_BUILD));
    }
    if slice.cpu == Cpu::Arm64e {
        let cause =
            format!("{name} is arm64e, for which there is no library, so dyld would abort it");
        return Some(Harmful.finding("arm64e", cause, "use an arm64 build"));
    }
    let signature = &slice.signature;
    let validates = signature.has(CS_REQUIRE_LV)
        || (signature.has(CS_RUNTIME) && !signature.allows_any_library);
    validates.then(|| {
        let cause =
            format!("{name} has library validation, which rejects the ad-hoc signed library");
        Harmful.finding("library-validation", cause, OTHER_BUILD)
    })
}

/// The id of the reason why dyld ignores its variables, and the reason.
fn restriction(slice: &Slice) -> Option<(&'static str, &'static str)> {
    let signature = &slice.signature;
    if signature.is_platform_binary {
        Some(("system-binary", "is a system binary, protected while SIP is on"))
    } else if slice.has_restrict_section || signature.has(CS_RESTRICT) {
        Some(("restricted", "is marked as restricted"))
    } else if signature.has(CS_RUNTIME) && !signature.allows_dyld_variables {
        Some((
            "hardened-runtime",
            "has the hardened runtime without allow-dyld-environment-variables",
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_judges_only_the_slice_that_it_would_run() {
        let verdicts = |ours, cpus: &[Cpu]| {
            let slices = cpus.iter().map(|&cpu| Slice { cpu, ..Slice::default() }).collect();
            let verdict = |slice: Slice| (slice.cpu, lack_of_library(&slice, "it", ours).is_some());
            preferring(Some(ours), slices).into_iter().map(verdict).collect::<Vec<_>>()
        };
        let universal = [Cpu::Arm64, Cpu::X86_64];
        assert_eq!(verdicts(Cpu::Arm64, &universal), [(Cpu::Arm64, false)]);
        assert_eq!(verdicts(Cpu::X86_64, &universal), [(Cpu::X86_64, false)]);
        assert_eq!(verdicts(Cpu::Arm64, &[Cpu::X86_64]), [(Cpu::X86_64, true)]);
        assert_eq!(verdicts(Cpu::Arm64, &[Cpu::Arm64e, Cpu::X86_64]), [(Cpu::Arm64e, true)]);
    }
}
