//! `mishim doctor --pid`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::huge_pages::Transparent;
use super::limits::Limits;
use super::mappings::{Mappings, Memory};
use super::{field, refuses_huge_pages, text_of};
use crate::protocol::settings::{Heap, HugePages, Key, Settings};
use crate::runner::base::output;
use crate::runner::base::units::Bytes;
use crate::runner::commands::doctor::diagnosis::Diagnosis;
use crate::runner::inspect::Severity::{Info, NoEffect, Warning};
use crate::runner::inspect::{self, Depth, Finding, Subject};
use crate::runner::preload::{Environment, library, preload_entries};

struct Process {
    /// Its folder in /proc.
    folder: PathBuf,
    mappings: Mappings,
    /// As it was started; a program that sets its title may have written over them.
    variables: String,
}

pub fn process(pid: u32) -> Result<Diagnosis> {
    let process = Process::open(pid)?;
    let Mappings { library, mimalloc, other } = &process.mappings;
    let mut findings = match (library, mimalloc) {
        (None, _) => process.why_not_loaded(),
        (Some(_), None) => process.why_not_in_use(),
        (Some(_), Some(_)) => process.limits().on_heap(),
    };
    findings.extend(process.huge_page_obstacle());
    findings.extend(process.sharp().filter(|_| library.is_some()));

    let command = process.file("cmdline").replace('\0', " ");
    let mut summary = vec![
        format!("Process {pid}: {}", output::clipped(command.trim(), 80)),
        match (library, mimalloc) {
            (None, _) => "The shim is not loaded.".into(),
            (Some(path), None) => format!("The shim is loaded, but mimalloc is not in use: {path}"),
            (Some(path), Some(_)) => format!("The shim is loaded and mimalloc is in use: {path}"),
        },
    ];
    summary.extend(mimalloc.map(|memory| memory_line("mimalloc's heap", memory)));
    summary.push(memory_line(
        if mimalloc.is_some() { "Other private memory" } else { "Private memory" },
        *other,
    ));
    let facts = json!({
        "pid": pid,
        "command": command.trim(),
        "library": library,
        "loaded": library.is_some(),
        "in_use": mimalloc.is_some(),
        "heap": mimalloc,
        "other_memory": other,
    });
    Ok(Diagnosis { summary, facts, findings })
}

fn memory_line(what: &str, Memory { resident_bytes, huge_bytes }: Memory) -> String {
    let percent = 100 * huge_bytes / resident_bytes.max(1);
    format!(
        "{what}: {} resident, {} on huge pages ({percent}%)",
        Bytes(resident_bytes),
        Bytes(huge_bytes)
    )
}

impl Process {
    fn open(pid: u32) -> Result<Self> {
        let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else {
            bail!("there is no process {pid}");
        };
        // A main thread that has exited shows no memory, although the process lives on.
        for folder in threads.flatten().map(|thread| thread.path()) {
            match fs::read(folder.join("smaps")) {
                Ok(smaps) if !smaps.is_empty() => {
                    let mappings = Mappings::parse(&smaps).context("cannot read its memory map")?;
                    return Ok(Self {
                        variables: text_of(folder.join("environ")),
                        folder,
                        mappings,
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    bail!(
                        "this user may not look into process {pid}; try: sudo mishim doctor --pid {pid}"
                    )
                }
                _ => {}
            }
        }
        bail!("process {pid} has no memory of its own: it has exited, or is part of the kernel")
    }

    fn file(&self, name: &str) -> String {
        text_of(self.folder.join(name))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    fn settings(&self) -> Settings<'_> {
        let mut settings = Settings::DEFAULT;
        for &key in Key::ALL {
            // The shim too goes on without a value that it cannot read.
            let _ = self.variable(key.declaration().variable).map(|text| settings.set(key, text));
        }
        settings
    }

    fn limits(&self) -> Limits {
        Limits::parse(&self.file("limits"))
    }

    fn executable(&self) -> PathBuf {
        fs::read_link(self.folder.join("exe")).unwrap_or_default()
    }

    fn sharp(&self) -> Option<Finding> {
        let maps = self.file("maps");
        let addons = maps.lines().filter(|line| line.ends_with(".node") && line.contains("/sharp"));
        let paths = || addons.filter_map(|line| Some(line[line.find('/')?..].into())).collect();
        let is_set = |name: &str| self.variable(name).is_some_and(|value| !value.is_empty());
        inspect::sharp::finding(&self.executable(), paths, is_set)
    }

    /// What rules the shim out in the program's file, if that file is still where it was.
    fn program_obstacles(&self) -> Vec<Finding> {
        let executable = self.executable();
        let identity =
            |path: &Path| rustix::fs::stat(path).ok().map(|file| (file.st_dev, file.st_ino));
        if identity(&executable) != identity(&self.folder.join("exe")) {
            return Vec::new();
        }
        let mut findings = inspect::examine_file(Subject {
            executable: &executable,
            started_as: &executable,
            settings: &self.settings(),
            environment: &Environment::default(),
            depth: Depth::Quick,
        });
        findings.retain(Finding::rules_out_shim);
        findings
    }

    fn why_not_loaded(&self) -> Vec<Finding> {
        let obstacles = self.program_obstacles();
        if !obstacles.is_empty() {
            return obstacles;
        }
        let preloads = self.variable("LD_PRELOAD").unwrap_or_default();
        let named =
            preload_entries(preloads.as_ref()).map(Path::new).find(|path| library::is_shim(path));
        vec![match named {
            Some(path) => NoEffect.finding(
                "load-failed",
                format!(
                    "LD_PRELOAD names {}, but the loader did not load it: it may be out of this user's or this container's reach",
                    path.display()
                ),
                "preload a copy that every user can read: sudo mishim lib --install /usr/local/lib/mishim",
            ),
            None => NoEffect.finding(
                "not-preloaded",
                "its environment does not name the library in LD_PRELOAD",
                "start it with mishim run, or make that permanent with mishim setup",
            ),
        }]
    }

    fn why_not_in_use(&self) -> Vec<Finding> {
        let mut findings = self.program_obstacles();
        let settings = self.settings();
        let (executable, arguments) = (self.executable(), self.file("cmdline"));
        let first_argument = arguments.split('\0').next().unwrap_or_default();
        let names = [executable.as_os_str().as_encoded_bytes(), first_argument.as_bytes()];
        if settings.heap == Heap::System || !settings.selects(&names) {
            let cause = "its heap, only or except setting keeps it on the system's heap";
            findings.push(NoEffect.finding("system-heap", cause, "start it without that setting"));
        }
        findings.extend(self.limits().on_heap());
        if findings.is_empty() {
            let cause = format!(
                "mimalloc starts once a process has allocated {} in all, and blocks of 32 MiB and more stay with glibc",
                Bytes(settings.start_after)
            );
            findings.push(Info.finding(
                "not-started",
                cause,
                "to start it at once: --start-after=0",
            ));
            findings.extend(self.seccomp());
        }
        findings
    }

    fn seccomp(&self) -> Option<Finding> {
        (field(&self.file("status"), "Seccomp:")? != "0").then(|| {
            Info.finding(
                "seccomp",
                "it has a seccomp filter; if it installed that itself, the shim asks for no more huge pages",
                "to start mimalloc before the filter: --start-after=0",
            )
        })
    }

    fn huge_page_obstacle(&self) -> Option<Finding> {
        let kernel = Transparent::read().mode_finding();
        if kernel.severity != Info {
            return Some(kernel);
        }
        if refuses_huge_pages(&self.file("status")) {
            return Some(Warning.finding(
                "huge-pages-disabled",
                "it, or a parent, switched huge pages off (PR_SET_THP_DISABLE), and the shim respects that",
                "look for a setting in the program, such as Redis's disable-thp",
            ));
        }
        if self.mappings.mimalloc?.huge_bytes > 0 {
            return None;
        }
        let (cause, advice) = match self.settings().huge_pages {
            HugePages::Never => ("it runs with huge-pages=never", "start it without that setting"),
            HugePages::Auto => (
                "huge-pages=auto leaves a small or sparse heap on small pages",
                "to ask for them everywhere: --huge-pages=always",
            ),
            _ => ("the kernel has given it no huge pages", "check the machine: mishim doctor"),
        };
        Some(self.seccomp().unwrap_or_else(|| Info.finding("small-pages", cause, advice)))
    }
}
