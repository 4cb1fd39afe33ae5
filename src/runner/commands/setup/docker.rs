//! `mishim setup docker`.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::variables::{self, Rule, Site, Variable};
use super::{Request, Setup, as_text, places};
use crate::runner::base::failure::usage;
use crate::runner::base::files;
use crate::runner::config::Choices;
use crate::runner::inspect::glibc;
use crate::runner::preload::{cache, library};

/// The folder in the build context that the image copies.
pub const STAGE: &str = "libmishim";
pub const USUAL_FILE: &str = "Dockerfile.mishim";

#[derive(clap::Args)]
pub struct Args {
    /// Add this mishim command to the image too, for top, profile and doctor
    #[arg(long)]
    with_runner: bool,
    /// A copy on this machine of the image's program, to ready the boosts for
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Setup for Args {
    fn usual_file(&self) -> Result<PathBuf> {
        Ok(USUAL_FILE.into())
    }

    fn text(&self, Request { choices, lib_dir, file, installs }: Request) -> Result<String> {
        if installs && file.is_none() {
            return Err(usage("an image's library goes beside its file, so use --write or -o"));
        }
        let seen_as = lib_dir.unwrap_or(places::SHARED_LIBRARY_FOLDER.as_ref());
        if !seen_as.is_absolute() {
            return Err(usage("--lib-dir names a folder in the image, so it must be absolute"));
        }
        let stage = file.map(|file| file.with_file_name(STAGE));
        let variables =
            variables::prepare(choices, &self.command, &Site { seen_as, here: stage.as_deref() })?;
        let lines = variables.iter().map(env_line).collect::<Result<String>>()?;
        if let Some(stage) = &stage {
            copy_library(choices, stage)?;
            if self.with_runner {
                let runner = fs::read("/proc/self/exe").context("cannot read mishim's own file")?;
                files::install(&stage.join("mishim"), &runner, 0o755)?;
            }
        }
        // COPY reads its JSON, and then takes quotes and backslashes off once more.
        let folder = as_text(seen_as)?.trim_end_matches('/');
        let target = serde_json::to_string(&(escaped(folder, "\\\"'")? + "/"))?;
        let (also_fill, runner) = match self.with_runner {
            true => (format!(" && cp \"$(command -v mishim)\" {STAGE}"), runner_lines(folder)?),
            false => Default::default(),
        };
        Ok(format!(
            "# For the last stage of an image with glibc {} or later on {}.\n\
             # To fill {STAGE}/ in the build context: mishim lib --install {STAGE}{also_fill}\n\
             COPY [\"{STAGE}/\", {target}]\n{runner}{lines}",
            glibc::needed_by_library(),
            std::env::consts::ARCH
        ))
    }

    fn after_writing(&self, _: &Path) -> Option<String> {
        Some(format!(
            "copy its lines into your Dockerfile; {STAGE}/ beside it belongs in the build context"
        ))
    }

    fn after_removing(&self) -> Option<String> {
        Some(format!("once your Dockerfile no longer copies {STAGE}/, remove that too"))
    }
}

/// The library and its notice. Unlike a folder to preload from, this one may have any name.
fn copy_library(choices: &Choices, stage: &Path) -> Result<()> {
    cache::create_readable(stage).with_context(|| format!("cannot create {}", stage.display()))?;
    let library = library::path(&choices.settings())?;
    for entry in fs::read_dir(library.parent().unwrap_or(&library))? {
        let entry = entry?;
        if library::is_shim(&entry.path()) {
            files::install(
                &stage.join(entry.file_name()),
                &fs::read(entry.path())?,
                entry.metadata()?.mode(),
            )?;
        }
    }
    Ok(())
}

fn runner_lines(folder: &str) -> Result<String> {
    Ok(format!(
        "# This stops the build if the image's glibc is too old for the mishim command.\n\
         RUN [{}, \"--version\"]\n\
         ENV PATH=\"$PATH:{}\"\n",
        serde_json::to_string(&format!("{folder}/mishim"))?,
        escaped(folder, "\\\"$")?
    ))
}

fn env_line(Variable { name, value, rule }: &Variable) -> Result<String> {
    let value = escaped(value, "\\\"$")?;
    Ok(match rule {
        Rule::Replace => format!("ENV {name}=\"{value}\"\n"),
        Rule::Keep => format!("ENV {name}=\"${{{name}:-{value}}}\"\n"),
        Rule::Prepend { separator, .. } => {
            format!("ENV {name}=\"{value}${{{name}:+{separator}${name}}}\"\n")
        }
    })
}

fn escaped(text: &str, special: &str) -> Result<String> {
    if text.contains(char::is_control) {
        return Err(usage(format!("a Dockerfile cannot hold the control character in {text:?}")));
    }
    Ok(text
        .chars()
        .flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c]))
        .collect())
}
