//! Recognises a PostgreSQL server whose `escape_json` the shim may redirect.

use std::ffi::{CStr, OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use iced_x86::Mnemonic;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::Note;
use crate::protocol::boost::Boost;
use crate::protocol::plan::server::{self, APPEND, ENLARGE, ESCAPE};
use crate::protocol::plan::x86;
use crate::runner::base::output::printable;
use crate::runner::binary::machine_code::{Binary, Code, Elf, branch_target};
use crate::runner::inspect;
use crate::runner::preload::Environment;

/// The major versions that shim-tests/shim/pg_json.rs has been run against.
const TESTED_VERSIONS: [&str; 1] = ["15"];
/// Starts what `postgres --version` prints.
const BANNER: &str = "postgres (PostgreSQL) ";

pub fn prepare(command: &[OsString], environment: &mut Environment) -> Option<Note> {
    environment.remove(server::VARIABLE);
    let signature = find_server(command, environment)
        .and_then(|path| recognise(&path).with_context(|| printable(&path.to_string_lossy())));
    let error = signature.map(|signature| environment.set(server::VARIABLE, signature)).err()?;
    Some(Note { boost: Boost::PgJson, text: format!("skipped: {error:#}"), urgent: true })
}

/// The server that a command starts, also behind `sh -c`, `runuser` and the like. A wrong guess
/// does no harm, since the shim acts only in the very build that was recognised.
fn find_server(command: &[OsString], environment: &Environment) -> Result<PathBuf> {
    let words = words(command);
    // A bare `postgres` after the first word is more often a user than a program.
    let (likely, doubtful): (Vec<_>, Vec<_>) =
        (0..words.len()).partition(|&index| index == 0 || words[index] != "postgres");
    for index in likely.into_iter().chain(doubtful) {
        let (word, arguments) = (&words[index], &words[index + 1..]);
        let name = Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default();
        if name == "pg_ctlcluster" {
            bail!("pg_ctlcluster clears the environment; use pg_ctl, or mishim setup systemd");
        }
        if index > 0 && !["postgres", "postmaster", "pg_ctl"].contains(&name) {
            continue;
        }
        let Some(program) = executable(word, environment) else { continue };
        match program.file_name().and_then(OsStr::to_str) {
            Some("postgres" | "postmaster") => return Ok(program),
            Some("pg_ctl") => {
                let chosen = arguments.windows(2).find(|pair| pair[0] == "-p");
                let chosen = chosen.and_then(|pair| executable(&pair[1], environment));
                return Ok(chosen.unwrap_or_else(|| program.with_file_name("postgres")));
            }
            _ => {}
        }
    }
    bail!("the command names neither postgres nor pg_ctl")
}

/// The command's words, with any shell command among them split into its own.
fn words(command: &[OsString]) -> Vec<OsString> {
    let split = |word: &OsString| {
        let script = word.to_str().filter(|_| !Path::new(word).exists())?;
        Some(shell_words::split(script).ok()?.into_iter().map(OsString::from).collect())
    };
    command.iter().flat_map(|word| split(word).unwrap_or_else(|| vec![word.clone()])).collect()
}

fn executable(word: &OsStr, environment: &Environment) -> Option<PathBuf> {
    Some(inspect::resolve(&[word.to_owned()], environment).ok()?.executable)
}

/// The signature of a server that is safe to patch.
fn recognise(path: &Path) -> Result<String> {
    let binary = Binary::open(path)?;
    let (elf, code) = (binary.elf()?, binary.code()?);
    let version = major_version(&elf).context("it is not a PostgreSQL server")?;
    ensure!(
        TESTED_VERSIONS.contains(&version.as_str()),
        "it is PostgreSQL {version}, and only version {} has been tested",
        TESTED_VERSIONS.join(", ")
    );
    let build_id = binary.build_id.as_ref().context("it has no build ID")?;
    for helper in [ENLARGE, APPEND] {
        exported(&elf, helper)?;
    }
    let entry = replaceable_entry(&elf, code, &exported(&elf, ESCAPE)?)
        .context("escape_json cannot be patched safely")?;
    Ok(server::signature(build_id, entry).map(char::from).collect())
}

fn major_version(elf: &Elf) -> Option<String> {
    let constants = elf.section_by_name(".rodata")?.data().ok()?;
    let mut strings = constants.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let version = strings.find_map(|string| string.to_str()?.split_once(BANNER))?.1;
    let major = version.split(|c: char| !c.is_ascii_digit()).next()?;
    (!major.is_empty()).then(|| major.to_owned())
}

fn exported(elf: &Elf, name: &CStr) -> Result<Range<u64>> {
    let name = name.to_str()?;
    let symbol = elf.dynamic_symbols().find(|symbol| {
        symbol.name() == Ok(name) && symbol.is_definition() && symbol.kind() == SymbolKind::Text
    });
    let symbol = symbol.with_context(|| format!("it does not export {name}"))?;
    Ok(symbol.address()..symbol.address().saturating_add(symbol.size()))
}

/// The bytes that the jump will replace, if nothing else depends on them.
fn replaceable_entry<'a>(elf: &Elf, code: Code<'a>, function: &Range<u64>) -> Result<&'a [u8]> {
    let start = function.start + x86::entry_offset(code.from(function.start)) as u64;
    let replaced = start..start + x86::FAR_JUMP_BYTES as u64;
    ensure!(replaced.end <= function.end, "it is too short for a jump");
    let instructions = code.decode(function).context("it holds bytes that are not code")?;
    let is_exported = |address| elf.dynamic_symbols().any(|symbol| symbol.address() == address);
    for instruction in &instructions {
        let Some(target) = branch_target(instruction) else { continue };
        ensure!(!replaced.contains(&target), "it jumps back into its first bytes");
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        let accounted_for = is_call || function.contains(&target) || is_exported(target);
        ensure!(accounted_for, "a part of it lies elsewhere");
    }
    // A compiler may let the callers of a leaf function keep values in the registers that it spares.
    let calls = instructions.iter().any(|instruction| instruction.mnemonic() == Mnemonic::Call);
    ensure!(calls, "it calls nothing, so its callers may count on its registers");
    Ok(&code.from(start)[..x86::FAR_JUMP_BYTES])
}
