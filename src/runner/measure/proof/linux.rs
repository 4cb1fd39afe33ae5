//! Proof that a command's `malloc` was the one that a candidate names.
//!
//! In an untimed run, the probe library tells what the loader bound `malloc` to in each
//! program. Looking at the process tree finds the programs that never loaded the probe.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Proof;
use crate::runner::binary::elf::{Elf, Target};
use crate::runner::measure::instruments;
use crate::runner::measure::job::Ending;
use crate::runner::measure::launchers::is_launcher;
use crate::runner::os::huge_pages;
use crate::runner::os::process_tree::Process;
use crate::runner::preload::{Environment, PRELOAD_VARIABLE};

const TUNABLES: &str = "GLIBC_TUNABLES";

/// What a candidate says about its allocator.
pub enum Claim {
    Library(PathBuf),
    /// glibc's allocator, with this value of GLIBC_TUNABLES.
    Tunables(String),
}

impl Claim {
    /// None for a program that is left as it is, which needs no proof.
    pub fn of(library: Option<&Path>, variables: &[(String, String)]) -> Option<Self> {
        let tunables = variables.iter().rfind(|(name, _)| name == TUNABLES);
        let tunables = tunables.map(|(_, value)| Self::Tunables(value.clone()));
        library.map(|library| Self::Library(library.to_owned())).or(tunables)
    }

    fn is_met_by(&self, provider: &Path) -> bool {
        match self {
            Self::Library(library) => provider == library,
            Self::Tunables(_) => provider.ends_with("libc.so.6"),
        }
    }

    /// Why no program at all could have used it.
    fn obstacle(&self) -> Option<String> {
        let library = match self {
            Self::Tunables(tunables) => return tunables_obstacle(tunables),
            Self::Library(library) => library,
        };
        let fault = match Elf::open(library) {
            Ok(file) if file.target != Target::OURS => "is built for another processor",
            Ok(file) if file.defines("malloc").unwrap_or(false) => return None,
            Ok(_) => "exports no malloc",
            Err(_) => "is not a shared library",
        };
        Some(format!("{} {fault}", library.display()))
    }
}

/// Gathers the evidence from one run.
pub struct MallocProbe {
    socket: UnixDatagram,
    /// Where each executable's `malloc` came from. An empty path is the program itself.
    providers: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// The executable and processor time of each process, when last seen.
    seen: BTreeMap<u32, (PathBuf, f64)>,
}

impl MallocProbe {
    /// Starts listening, and adds the probe to `environment`.
    pub fn attach(environment: &mut Environment) -> Result<Self> {
        let name = format!("mishim-{:032x}", fastrand::u128(..));
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot open a socket for the proof that an allocator is in use")?;
        socket.set_nonblocking(true)?;
        // First in the list, so that the `malloc` after it is the one that a program's stub reaches.
        let mut preload = instruments::probe()?.into_os_string();
        preload.extend([":".into(), environment.get(PRELOAD_VARIABLE).unwrap_or_default()]);
        environment.set(PRELOAD_VARIABLE, preload);
        environment.set("MISHIM_WITNESS", name);
        Ok(Self { socket, providers: BTreeMap::new(), seen: BTreeMap::new() })
    }

    /// Call this often: programs wait while the socket is full.
    pub fn observe(&mut self, processes: &[Process]) {
        let mut message = [0; 8192];
        while let Ok(length) = self.socket.recv(&mut message) {
            let parts = message[..length].splitn(2, |&byte| byte == 0);
            let mut paths = parts.map(|part| PathBuf::from(OsStr::from_bytes(part)));
            if let Some((executable, provider)) = paths.next().zip(paths.next()) {
                self.providers.entry(executable).or_default().insert(provider);
            }
        }
        for process in processes {
            if let Some(executable) = process.executable() {
                self.seen.insert(process.pid, (executable, process.own.seconds()));
            }
        }
    }

    /// Later programs then fail to send their message, instead of waiting for room.
    pub fn stop_listening(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Read);
    }

    /// `own_malloc_counts` is for a candidate that also tunes the allocators built into programs.
    pub fn judge(
        mut self,
        claim: &Claim,
        ending: Option<&Ending>,
        own_malloc_counts: bool,
    ) -> Proof {
        self.observe(&[]);
        if let Some(obstacle) = claim.obstacle() {
            return Proof { active: false, remark: Some(obstacle) };
        }
        let programs = self.programs(claim);
        let (users, others): (Vec<_>, Vec<_>) = programs.iter().partition(|program| program.uses);
        let counted = |program: &&Program| !(own_malloc_counts && program.has_own_malloc);
        let missed: f64 = others.iter().copied().filter(counted).map(|other| other.seconds).sum();
        let seen: f64 = programs.iter().map(|program| program.seconds).sum();
        let total = ending.map_or(0.0, |ending| ending.usage.seconds()).max(seen);
        // A shell is proof only if it did the work itself.
        let first = ending.and_then(|ending| ending.first_process.as_ref());
        let ran_alone = |name: &str| {
            first.is_some_and(|first| {
                first.reaped.minor_faults == 0
                    && (name.starts_with(&first.name) || is_launcher(&first.name))
            })
        };
        let is_proof = |user: &&Program| {
            !is_launcher(&user.name) || user.seconds > total / 2.0 || ran_alone(&user.name)
        };
        let active = users.iter().any(is_proof) && missed <= total / 2.0;
        let reasons: Vec<_> = others.iter().take(3).map(|other| other.reason.as_str()).collect();
        let remark = match reasons.join("; ") {
            reasons if !reasons.is_empty() => Some(reasons),
            _ if active => None,
            _ if users.is_empty() => Some(format!("the program {NOT_LOADED}")),
            _ => Some(format!("only {} used it, and what it ran {NOT_LOADED}", users[0].name)),
        };
        Proof { active, remark }
    }

    /// The busiest first.
    fn programs(&self, claim: &Claim) -> Vec<Program> {
        let stopwatch = |path: &&PathBuf| path.ends_with(instruments::STOPWATCH_NAME);
        let seen = self.seen.values().map(|(executable, _)| executable);
        let executables: BTreeSet<_> =
            self.providers.keys().chain(seen).filter(|path| !stopwatch(path)).collect();
        let describe = |executable: &PathBuf| {
            let name = file_name(executable);
            let providers = self.providers.get(executable);
            let stray = providers.and_then(|all| all.iter().find(|one| !claim.is_met_by(one)));
            let has_own_malloc = stray.is_some_and(|stray| stray.as_os_str().is_empty());
            let reason = match stray {
                None => format!("{name} {NOT_LOADED}"),
                Some(_) if has_own_malloc => format!("{name} has its own malloc"),
                Some(stray) => format!("{name} took malloc from {}", file_name(stray)),
            };
            let runs = self.seen.values().filter(|(path, _)| path == executable);
            let seconds = runs.map(|(_, seconds)| seconds).sum();
            let uses = providers.is_some() && stray.is_none();
            Program { name, uses, has_own_malloc, reason, seconds }
        };
        let mut programs: Vec<_> = executables.into_iter().map(describe).collect();
        programs.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        programs
    }
}

const NOT_LOADED: &str = "loaded no preload (static, privileged, or its variables were cleared)";

struct Program {
    name: String,
    uses: bool,
    has_own_malloc: bool,
    /// Why it did not use the allocator, if it did not.
    reason: String,
    seconds: f64,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Why a value of GLIBC_TUNABLES would have no effect. glibc ignores a wrong one in silence.
pub fn tunables_obstacle(tunables: &str) -> Option<String> {
    let Some(listing) = list_tunables(tunables) else {
        return Some("this glibc cannot list its tunables".into());
    };
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let is_taken = |entry: &&str| {
        let (name, asked) = entry.split_once('=').unwrap_or((entry, ""));
        let found = listing.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let found = found.map(|rest| rest.split_whitespace().next().unwrap_or_default());
        found.is_some_and(|found| number(found) == number(asked))
    };
    let mut entries = tunables.split(':').filter(|entry| !entry.is_empty());
    if let Some(ignored) = entries.clone().find(|entry| !is_taken(entry)) {
        return Some(format!("this glibc ignores {ignored}"));
    }
    entries.find(|&entry| entry == "glibc.malloc.hugetlb=1").and(huge_pages::transparent_obstacle())
}

fn list_tunables(tunables: &str) -> Option<String> {
    let loader = Elf::open(Path::new("/proc/self/exe")).ok()?.interpreter?;
    let listed =
        Command::new(loader).arg("--list-tunables").env(TUNABLES, tunables).output().ok()?;
    listed.status.success().then(|| String::from_utf8_lossy(&listed.stdout).into_owned())
}
