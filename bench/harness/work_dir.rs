//! The folder in which jobs run, and the environment that their commands get.
//!
//! Commands name everything relative to that folder, so the saved results hold no local path.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::support::postgres;

/// All that commands inherit. Cargo's `LD_LIBRARY_PATH` alone would slow every program's start.
const INHERITED: &[&str] = &[
    "HOME",
    "TERM",
    "NO_COLOR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "MISHIM_CACHE_DIR",
];

/// A program that a job needs, and the Debian package that has it.
#[derive(Clone, Copy)]
pub struct Tool {
    pub program: &'static str,
    pub package: &'static str,
}

#[derive(Clone, Default)]
pub struct WorkDir {
    pub folder: PathBuf,
    /// Replaces every job's own number of rounds.
    pub rounds: Option<u32>,
    /// The user and group of a job that refuses to run as root.
    pub user: Option<(u32, u32)>,
    pub variables: Vec<(&'static str, PathBuf)>,
    /// Which build of mishim is measured.
    pub build: String,
    /// The older build that `--baseline` named, whose library is then in `baseline/`.
    pub baseline: Option<String>,
}

impl WorkDir {
    pub fn open(folder: &Path, runner: &Path, rounds: Option<u32>) -> Result<Self> {
        let bin = folder.join("bin");
        fs::create_dir_all(&bin).with_context(|| format!("cannot create {}", bin.display()))?;
        let work = Self { folder: folder.canonicalize()?, rounds, ..Self::default() };
        // A copy, so that a rebuild cannot change the runner in the middle of a job.
        let _ = fs::remove_file(work.runner());
        fs::copy(runner, work.runner())
            .with_context(|| format!("cannot copy the runner from {}", runner.display()))?;
        Ok(work)
    }

    pub fn install_baseline(&self, runner: &Path) -> Result<()> {
        output_of(Command::new(runner).args(["lib", "--install"]).arg(self.path("baseline")))
            .map(drop)
    }

    pub fn runner(&self) -> PathBuf {
        self.path("bin/mishim")
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.join(relative)
    }

    /// The distribution's programs come before the user's, which are often wrapper scripts.
    fn search_path(&self) -> Vec<PathBuf> {
        let cargo = env::var_os("CARGO").and_then(|cargo| Some(Path::new(&cargo).parent()?.into()));
        let mut folders = vec![self.path("bin")];
        folders.extend(cargo.into_iter().chain(postgres::programs()).chain(["/usr/bin".into()]));
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        folders
    }

    pub fn has(&self, program: &str) -> bool {
        self.search_path().iter().any(|folder| folder.join(program).is_file())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("PATH", env::join_paths(self.search_path()).unwrap_or_default());
        command.env("LANG", "C.UTF-8").envs(self.variables.iter().cloned());
        if let Some((user, group)) = self.user {
            command.uid(user).gid(group);
        }
        command
    }

    /// Runs a line of plain words and returns its standard output.
    pub fn run(&self, line: &str) -> Result<String> {
        let words = shell_words::split(line)?;
        output_of(self.command(&words[0]).args(&words[1..]))
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> Result<()> {
        write_whole(&self.path(relative), content.as_ref())
    }

    /// Gives the whole folder to the job's user.
    pub fn hand_over(&self) -> Result<()> {
        let Some((user, group)) = self.user else { return Ok(()) };
        let owner = format!("{user}:{group}");
        output_of(Command::new("chown").args(["-R", &owner]).arg(&self.folder)).map(drop)
    }

    /// Calls `make` unless an earlier run made `name` from the same `recipe`.
    pub fn cached(
        &self,
        name: &str,
        recipe: &str,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let stamp = self.path(format!("made/{name}"));
        let hash = blake3::hash(recipe.as_bytes()).to_hex();
        if self.path(name).exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == *hash) {
            return Ok(());
        }
        eprintln!("Making {name}");
        let _ = fs::remove_file(&stamp);
        make().with_context(|| format!("cannot make {name}"))?;
        write_whole(&stamp, hash.as_bytes())
    }
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({})\n{}", output.status, said.trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Replaces a file in one step, creating its folder if need be.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        let unfinished = path.with_added_extension("unfinished");
        let mut file = fs::File::create(&unfinished)?;
        file.write_all(content)?;
        // Otherwise the kernel would write a large input back during the first rounds.
        file.sync_all()?;
        fs::rename(unfinished, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
