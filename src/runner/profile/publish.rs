//! Saving a new profile, and showing its summary.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;

use super::recording::{Profile, Symbolizer, file, summary};
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;

/// `mishim-PROGRAM-ENDING.profile`.
pub fn default_name(program: &Path, ending: impl std::fmt::Display) -> String {
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    let plain = |c: &char| c.is_alphanumeric() || "._-+".contains(*c);
    let name: String = program.chars().filter(plain).take(40).collect();
    format!("mishim-{name}-{ending}.profile")
}

/// For a running process, which can be profiled many times: a name that no file has yet.
pub fn unused_name(pid: u32) -> String {
    let program = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    let program = String::from_utf8_lossy(&program);
    let mut names = (1..).map(|it| default_name(Path::new(&*program), format!("{pid}-{it}")));
    names.find(|name| !Path::new(name).exists()).unwrap_or_default()
}

/// The summary comes first, so that a failure to save does not lose it as well.
pub fn publish(mut profile: Profile, file: &OutputFile, path: &Path) -> Result<()> {
    Symbolizer::default().ask_servers(&mut profile.code);
    let mut shown = Cow::Borrowed(&profile);
    if profile.is_running() && profile.processes.len() > 1 {
        shown.to_mut().forget_the_dead();
    }
    output::tell(&summary::render(&shown));
    file::save(&profile, file)?;
    let path = output::printable(&shell_words::quote(&path.to_string_lossy()));
    output::tell(&format!(
        "\nSaved. To explore it: mishim report {path} --format html -o profile.html\n"
    ));
    Ok(())
}
