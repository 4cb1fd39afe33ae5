//! Having runtimes and libraries show what they allocate, and tidying up after them.

pub mod java;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::module_files::perf_map;
use super::recording::Profile;
use crate::runner::preload::Environment;

const ARROW: (&str, &str) = ("ARROW_DEFAULT_MEMORY_POOL", "system");
/// Ours come first, so that the user's own win.
const OPTIONS: [(&str, &str); 2] = [
    ("NODE_OPTIONS", "--perf-basic-prof-only-functions --interpreted-frames-native-stack"),
    // Only a compiled method has a name, so methods are compiled after 16 calls in place of 200.
    (
        "JAVA_TOOL_OPTIONS",
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions \
         -XX:+DumpPerfMapAtExit -XX:+StartAttachListener -XX:Tier3InvocationThreshold=16 \
         -XX:Tier0InvokeNotifyFreqLog=4",
    ),
];
/// Whoever gives one of these wants the files.
const OWN_WISHES: [&str; 3] = ["--perf-basic-prof", "DumpPerfMapAtExit", "--prof"];

/// What has been turned on for a run.
#[derive(Clone, Copy, Default)]
pub struct Switches {
    arrow: bool,
    owns_files: bool,
}

impl Switches {
    pub fn turn_on(command: &[OsString], environment: &mut Environment) -> Self {
        let given = OPTIONS.map(|(name, _)| environment.get(name));
        let mut words = command.iter().chain(given.iter().flatten()).map(|it| it.to_string_lossy());
        let owns_files = !words.any(|word| OWN_WISHES.iter().any(|wish| word.contains(wish)));
        for ((name, ours), given) in OPTIONS.into_iter().zip(given) {
            let all: Vec<_> = [ours.into()].into_iter().chain(given).collect();
            environment.set(name, all.join(" ".as_ref()));
        }
        let arrow = environment.get(ARROW.0).is_none();
        if arrow {
            environment.set(ARROW.0, ARROW.1);
        }
        Self { arrow, owns_files }
    }

    pub fn note(self, profile: &Profile) -> Option<String> {
        let has_arrow =
            || profile.code.modules.iter().any(|it| it.file_name().starts_with("libarrow"));
        (self.arrow && has_arrow()).then(|| {
            format!(
                "Arrow ran on malloc in place of its own allocator, through {}={}.",
                ARROW.0, ARROW.1
            )
        })
    }

    /// Call this once the names have been read.
    pub fn remove_map(self, pid: u32) {
        if self.owns_files {
            let _ = fs::remove_file(perf_map::path_for(pid));
        }
    }

    /// V8 opens a log in the working folder, which nothing reads.
    pub fn remove_logs(self, pid: u32, folders: &BTreeSet<PathBuf>) {
        let (own, folders) =
            (format!("-{pid}-"), folders.iter().map(PathBuf::as_path).chain([Path::new(".")]));
        let entries =
            folders.filter(|_| self.owns_files).flat_map(fs::read_dir).flatten().flatten();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("isolate-0x") && name.contains(&own) && name.ends_with("-v8.log") {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
