//! What the records say of the machine and its software. Nothing here identifies the host.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::harness::work_dir::{WorkDir, output_of};

pub fn description() -> String {
    let unknown = || String::from("unknown");
    let cpu = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let is_virtual = field("/proc/cpuinfo", "flags").is_some_and(|all| all.contains("hypervisor"));
    let kind = if is_virtual { "virtual cores" } else { "cores" };
    let memory = field("/proc/meminfo", "MemTotal")
        .and_then(|total| total.trim_end_matches(" kB").parse::<f64>().ok())
        .map_or_else(unknown, |kib| format!("{:.0} GiB", kib / f64::from(1 << 20)));
    let system = field("/etc/os-release", "PRETTY_NAME").unwrap_or_else(unknown);
    let kernel = said_by("uname", "-sr").unwrap_or_else(unknown);
    // A release's suffix can name the machine's owner.
    let kernel = kernel.split(['-', '+']).next().unwrap_or_default();
    let libc = said_by("getconf", "GNU_LIBC_VERSION").unwrap_or_else(unknown);
    let pages = huge_page_mode().unwrap_or_else(unknown);
    format!(
        "{cpu}, {cores} {kind}, {memory}; {system}, {kernel}, {libc}; transparent huge pages: {pages}"
    )
}

/// A runner's version, the hash of its library, and the commit of the checkout that it lies in.
pub fn build(runner: &Path) -> Result<String> {
    let ask = |argument| output_of(Command::new(runner).arg(argument));
    let hash = blake3::hash(&fs::read(ask("lib")?.trim_end())?).to_hex();
    let commit = commit_beside(runner).map(|commit| format!(" at {commit}")).unwrap_or_default();
    Ok(format!("{}{commit} (library {hash:.8})", ask("--version")?.trim_end()))
}

fn commit_beside(runner: &Path) -> Option<String> {
    let checkout = runner.ancestors().nth(3).filter(|it| it.join("src/shim").is_dir())?;
    let git = |line: &str| {
        output_of(Command::new("git").current_dir(checkout).args(line.split(' '))).ok()
    };
    let changes = git("--no-optional-locks status --porcelain src Cargo.toml Cargo.lock")?;
    let note = if changes.is_empty() { "" } else { " with changes" };
    Some(format!("{}{note}", git("rev-parse --short HEAD")?.trim_end()))
}

pub fn today() -> String {
    said_by("date", "+%F").unwrap_or_default()
}

/// The last CPU that we may run on; the first tends to get the interrupts.
pub fn one_cpu() -> String {
    let allowed = field("/proc/self/status", "Cpus_allowed_list").unwrap_or("0".into());
    allowed.rsplit([',', '-']).next().unwrap_or_default().into()
}

/// The first line of a program's version, up to the number, with the program's name.
pub fn version(work: &WorkDir, program: &str) -> Result<String> {
    let flag =
        if program.starts_with("lua") || program.ends_with("nginx") { "-v" } else { "--version" };
    let output = work.command(program).arg(flag).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = text.lines().next().unwrap_or_default();
    let words: Vec<_> =
        line.split_whitespace().skip_while(|word| ["***", "Version:"].contains(word)).collect();
    let is_number = |word: &&str| word.contains(|c: char| c.is_ascii_digit());
    let dotted = words.iter().position(|word| is_number(word) && word.contains('.'));
    Ok(match dotted.or_else(|| words.iter().position(is_number)) {
        Some(0) if !words[0].starts_with(program) => format!("{program} {}", words[0]),
        Some(last) => words[..=last].join(" "),
        None => program.into(),
    })
}

fn said_by(program: &str, argument: &str) -> Option<String> {
    Some(output_of(Command::new(program).arg(argument)).ok()?.trim().into())
}

/// The value in a file of `name: value` or `name="value"` lines.
fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once([':', '=']));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_matches('"').into())
}

fn huge_page_mode() -> Option<String> {
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok()?;
    Some(modes.split(['[', ']']).nth(1)?.into())
}
