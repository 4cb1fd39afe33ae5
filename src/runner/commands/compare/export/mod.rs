//! The `--export-*` files.

mod csv;
mod curves;
mod html;
mod json;
mod markdown;
mod plots;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::tables::TimeUnit;

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub struct ExportArgs {
    /// Write every run's figures as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    export_json: Option<PathBuf>,
    /// Write a summary as CSV
    #[arg(long, value_name = "FILE")]
    export_csv: Option<PathBuf>,
    /// Write a summary as Markdown
    #[arg(long, value_name = "FILE")]
    export_markdown: Option<PathBuf>,
    /// Write one self-contained HTML file with plots
    #[arg(long, value_name = "FILE")]
    export_html: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Csv,
    Markdown,
    Html,
}

/// No file stands for standard output.
pub struct Exports(Vec<(Format, Option<OutputFile>)>);

impl ExportArgs {
    /// Fails before the measuring if a file cannot be written.
    pub fn check(&self) -> Result<Exports> {
        let asked = [
            (Format::Json, &self.export_json),
            (Format::Csv, &self.export_csv),
            (Format::Markdown, &self.export_markdown),
            (Format::Html, &self.export_html),
        ];
        let check = |(format, path): (Format, &PathBuf)| {
            let is_file = path != Path::new("-") && path != Path::new("/dev/stdout");
            Ok((format, is_file.then(|| OutputFile::check(path)).transpose()?))
        };
        let asked = asked.into_iter().filter_map(|(format, path)| Some((format, path.as_ref()?)));
        asked.map(check).collect::<Result<_>>().map(Exports)
    }
}

impl Exports {
    pub fn takes_standard_output(&self) -> bool {
        self.0.iter().any(|(_, file)| file.is_none())
    }

    /// Tries every file, even after one has failed.
    pub fn write(&self, comparison: &Comparison, unit: Option<TimeUnit>, seed: u64) -> Result<()> {
        let write = |(format, file): &(Format, Option<OutputFile>)| {
            let content = match format {
                Format::Json => json::render(comparison, seed)?,
                Format::Csv => csv::render(comparison)?,
                Format::Markdown => markdown::render(comparison, unit).into_bytes(),
                Format::Html => html::render(comparison, unit).into_bytes(),
            };
            file.as_ref().map_or_else(|| output::print(&content), |file| file.write(&content))
        };
        self.0.iter().map(write).collect::<Vec<_>>().into_iter().collect()
    }
}
