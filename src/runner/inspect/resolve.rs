//! From a command to the executable that ends up running it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;

use super::{env_line, rustup};
use crate::runner::base::failure;
use crate::runner::base::output::printable;
use crate::runner::binary::Source;
use crate::runner::binary::macho;
use crate::runner::preload::{Environment, PRELOAD_VARIABLE};

/// Where `execvp` looks when PATH is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// Linux reads this much of a `#!` line.
const FIRST_LINE_BYTES: u64 = 256;
const MAX_STEPS: usize = 12;

pub struct Resolved {
    /// The scripts, `env`s and proxies on the way, in order, and last the executable. Links are kept.
    pub route: Vec<PathBuf>,
    /// The file that holds the machine code, with links followed.
    pub executable: PathBuf,
    /// The executable's, which begin with the script if there is one.
    pub arguments: Vec<OsString>,
    /// Whether an `env` on the way unsets or replaces the list of preloaded libraries.
    pub drops_preload: bool,
}

/// The file that a command's first word names.
pub fn locate(name: &OsStr, environment: &Environment) -> Result<PathBuf> {
    Walk::new(environment).find(name)
}

/// Follows a command through PATH, links, `#!`, `env` and rustup.
pub fn resolve(command: &[OsString], environment: &Environment) -> Result<Resolved> {
    ensure!(!command.is_empty(), "there is no command");
    let mut walk = Walk::new(environment);
    let mut route = vec![walk.find(&command[0])?];
    let mut arguments = command[1..].to_vec();
    while route.len() <= MAX_STEPS {
        let file = &route[route.len() - 1];
        let next =
            walk.step(file, &mut arguments).with_context(|| format!("in {}", shown(file)))?;
        let Some(next) = next else {
            let executable = file.canonicalize()?;
            return Ok(Resolved {
                route,
                executable,
                arguments,
                drops_preload: walk.drops_preload,
            });
        };
        route.push(next);
    }
    bail!("{} leads through more than {MAX_STEPS} scripts", shown(&route[0]))
}

struct Walk<'a> {
    environment: &'a Environment,
    search_path: Option<OsString>,
    drops_preload: bool,
}

impl<'a> Walk<'a> {
    fn new(environment: &'a Environment) -> Self {
        Self { environment, search_path: environment.get("PATH"), drops_preload: false }
    }

    fn find(&self, name: &OsStr) -> Result<PathBuf> {
        if name.as_bytes().contains(&b'/') {
            return existing(name);
        }
        let folders = self.search_path.as_deref().unwrap_or(DEFAULT_PATH.as_ref());
        let runs =
            |file: &PathBuf| rustix::fs::access(file, Access::EXEC_OK).is_ok() && file.is_file();
        let found = std::env::split_paths(folders).map(|folder| folder.join(name)).find(runs);
        let missing = || io::Error::new(io::ErrorKind::NotFound, "it is not on PATH");
        found.ok_or_else(|| failure::cannot_run(shown(name).as_ref(), &missing()))
    }

    /// The file that `file` hands over to, if any. `arguments` become that file's.
    fn step(&mut self, file: &Path, arguments: &mut Vec<OsString>) -> Result<Option<PathBuf>> {
        // What is wrong with an unreadable file is for whoever reads it next to say.
        let Ok(source) = Source::open(file) else { return Ok(None) };
        let head = source.read_up_to(0, FIRST_LINE_BYTES)?;
        if let Some(line) = head.strip_prefix(b"#!") {
            let (interpreter, argument) = split_first_line(line)?;
            arguments.splice(..0, argument.into_iter().chain([file.as_os_str()]).map(Into::into));
            return existing(interpreter).map(Some);
        }
        if is_text(&head) {
            // `execvp` and shells run such a file as a shell script.
            return Ok(Some("/bin/sh".into()));
        }
        if file.file_name() != Some("env".as_ref()) {
            return Ok(rustup::proxied_tool(file, arguments, self.environment));
        }
        let Some(mut line) = env_line::parse(arguments) else { return Ok(None) };
        self.apply(&line);
        *arguments = line.command.split_off(1);
        self.find(&line.command[0]).map(Some)
    }

    fn apply(&mut self, line: &env_line::EnvLine) {
        if line.clears {
            *self = Self { search_path: None, drops_preload: true, ..*self };
        }
        for (name, value) in &line.changes {
            if name == "PATH" {
                self.search_path.clone_from(value);
            }
            self.drops_preload |= name == PRELOAD_VARIABLE;
        }
    }
}

/// The interpreter and its argument: Linux passes all the rest of the line as one.
fn split_first_line(text: &[u8]) -> Result<(&OsStr, Option<&OsStr>)> {
    let line = text.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
    let mut words = line.trim_ascii().splitn(2, |byte| b" \t".contains(byte));
    let interpreter = words.next().unwrap_or_default();
    let argument = words.next().map(<[u8]>::trim_ascii_start);
    let names_a_program = argument
        .is_none_or(|argument| interpreter.ends_with(b"/env") && !argument.starts_with(b"-"));
    ensure!(
        !(line.ends_with(b"\r") && names_a_program),
        "the #! line ends in a carriage return, which the kernel takes as part of the name; save the script with Unix line ends"
    );
    ensure!(!interpreter.is_empty(), "the #! line names no interpreter");
    Ok((OsStr::from_bytes(interpreter), argument.map(OsStr::from_bytes)))
}

fn is_text(head: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_executable = head.starts_with(b"MZ") || macho::has_magic(head);
    !head.is_empty() && !line.iter().any(is_binary) && !is_executable
}

fn existing(path: &OsStr) -> Result<PathBuf> {
    std::fs::metadata(path).map_err(|error| failure::cannot_run(shown(path).as_ref(), &error))?;
    Ok(path.into())
}

fn shown(path: impl AsRef<OsStr>) -> String {
    printable(&path.as_ref().to_string_lossy())
}
