//! `mishim report`.

mod capped;
mod changes;
mod folded;
#[cfg(test)]
mod fuzz;
mod html;
mod json;
mod paths;
mod pprof;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::profile::recording::{Metric, Profile, Symbolizer, file, summary};

#[derive(clap::Args)]
pub struct Args {
    /// A profile that `mishim profile` saved
    file: PathBuf,
    /// What to write [default: by the extension of the output file, else text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// What to rank and draw by
    #[arg(long, ignore_case = true, default_value = "allocated")]
    metric: Metric,
    /// Show what changed since this earlier profile
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// Show only this process; may be repeated
    #[arg(long, conflicts_with = "base")]
    pid: Vec<u32>,
    /// Look for better names, in this folder's debug files too; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Write to this file in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A summary on one screen
    Text,
    /// Every site with all its figures
    Json,
    /// One HTML file with a flame graph and charts
    Html,
    /// For pprof, Pyroscope and Parca
    Pprof,
    /// One stack a line, for flame graph tools
    Folded,
}

impl Format {
    fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "html" | "htm" => Some(Self::Html),
            "pprof" => Some(Self::Pprof),
            "gz" if path.file_stem()?.to_str()?.ends_with(".pb") => Some(Self::Pprof),
            "folded" => Some(Self::Folded),
            _ => None,
        }
    }
}

/// What every format is made from.
struct Report {
    profile: Profile,
    base: Option<Profile>,
    metric: Metric,
}

pub fn execute(args: Args) -> Result<i32> {
    let format = args.format.or(args.output.as_deref().and_then(Format::of_file));
    let format = format.unwrap_or(Format::Text);
    let destination = args.destination(format)?;
    let mut report = Report {
        profile: args.load(&args.file)?,
        base: args.base.as_deref().map(|base| args.load(base)).transpose()?,
        metric: args.metric,
    };
    if matches!(format, Format::Folded | Format::Pprof) {
        report.caveats().iter().for_each(|caveat| output::warn(output::printable(caveat)));
    }
    let content = report.render(format)?;
    match destination {
        Some(file) => file.write(&content)?,
        None => output::print(content)?,
    }
    Ok(0)
}

impl Args {
    fn destination(&self, format: Format) -> Result<Option<OutputFile>> {
        let Some(path) = &self.output.as_ref().filter(|path| *path != Path::new("-")) else {
            if format == Format::Pprof && io::stdout().is_terminal() {
                return Err(usage("pprof is binary; name a file for it with -o"));
            }
            return Ok(None);
        };
        let is_output = |input: &PathBuf| {
            input.canonicalize().is_ok_and(|input| path.canonicalize().is_ok_and(|it| it == input))
        };
        if self.base.iter().chain([&self.file]).any(is_output) {
            return Err(usage(format!("writing {} would destroy the profile", path.display())));
        }
        OutputFile::check(path).map(Some)
    }

    fn load(&self, path: &Path) -> Result<Profile> {
        if let Some(missing) = self.debug_dir.iter().find(|folder| !folder.is_dir()) {
            return Err(usage(format!("--debug-dir: {} is not a folder", missing.display())));
        }
        let mut profile = file::load(path)?;
        if !self.debug_dir.is_empty() {
            Symbolizer::with_debug_folders(self.debug_dir.clone()).name_frames(&mut profile.code);
        }
        Symbolizer::with_debug_folders(self.debug_dir.clone()).ask_servers(&mut profile.code);
        let is_absent = |pid: &&u32| profile.processes.iter().all(|process| process.pid != **pid);
        if let Some(pid) = self.pid.iter().find(is_absent) {
            return Err(usage(format!(
                "the profile has no process {pid}; --format json lists them"
            )));
        }
        profile.processes.retain(|process| self.pid.is_empty() || self.pid.contains(&process.pid));
        Ok(profile)
    }
}

impl Report {
    fn render(&mut self, format: Format) -> Result<Vec<u8>> {
        if format != Format::Text {
            self.base.iter_mut().chain([&mut self.profile]).for_each(paths::give_dropped_a_site);
        }
        let columns = summary::columns_of(io::stdout());
        match (format, &self.base) {
            (Format::Text, None) => {
                Ok(summary::render_by(&self.profile, self.metric, columns).into())
            }
            (Format::Text, Some(base)) => Ok(changes::render(self, base, columns).into()),
            (Format::Json, _) => json::render(self),
            (Format::Html, _) => html::render(self),
            (Format::Pprof, _) => pprof::render(self),
            (Format::Folded, _) => folded::render(self),
        }
    }

    fn caveats(&self) -> Vec<String> {
        let of_base = self.base.iter().flat_map(Profile::caveats);
        let of_base = of_base.map(|caveat| format!("in the base, {caveat}"));
        self.profile.caveats().into_iter().chain(of_base).collect()
    }
}
