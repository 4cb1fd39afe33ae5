//! `mishim setup`.

mod docker;
mod files;
#[cfg(target_arch = "x86_64")]
mod postgres;
mod scripts;
mod systemd;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, command, mishim, scratch};

/// Holds what a shell or a unit file would take for its own.
const AWKWARD: &str = r#"a b'c"d$HOME`id`\n%i;*é"#;

/// A home folder that every user can enter, so that setup touches nothing else.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let folder = scratch();
        command("chmod").arg("755").arg(folder.path()).succeeds();
        Self(folder)
    }

    fn at(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn library(&self) -> String {
        self.at("data/mishim/libmishim.so").display().to_string()
    }

    fn setup(&self, arguments: &[&str]) -> Command {
        let mut setup = mishim(["setup"]);
        setup.args(arguments).current_dir(&self.0).env("SYSTEMD_UNIT_PATH", self.at("units"));
        setup.env("XDG_DATA_HOME", self.at("data")).env("XDG_CONFIG_HOME", self.at("config"));
        setup
    }

    fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.at(relative)).unwrap()
    }

    fn write(&self, relative: &str, text: &str) {
        let path = self.at(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

/// Whether a process has private copies of some of a file's code, which only patching makes.
#[cfg(target_arch = "x86_64")]
fn code_is_patched(smaps: &str, file: &str) -> bool {
    let mut lines = smaps.lines();
    while lines.any(|line| line.contains(" r-xp ") && line.contains(file)) {
        if lines
            .find(|line| line.starts_with("Anonymous:"))
            .is_some_and(|line| !line.ends_with(" 0 kB"))
        {
            return true;
        }
    }
    false
}
