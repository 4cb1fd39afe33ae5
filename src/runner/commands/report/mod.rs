//! `mishim report`.

mod changes;
mod filter;
mod folded;
#[cfg(test)]
mod fuzz;
mod gate;
mod generated;
mod html;
mod json;
mod pairs;
mod paths;
mod series;
mod subject;
mod workers;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::gate::Limit;
use self::series::Series;
use self::subject::Report;
use crate::runner::base::failure::usage;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::base::units::Bytes;
use crate::runner::profile::recording::{Metric, Profile, Symbolizer, file, pprof, summary};

#[derive(clap::Args)]
pub struct Args {
    /// A profile that `mishim profile` saved, or several snapshots of one run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write [default: by the extension of the output file, else text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// What to rank and draw by [default: allocated, or live between snapshots of one run]
    #[arg(long, ignore_case = true)]
    metric: Option<Measure>,
    /// Show what changed since this earlier profile
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// Exit with 1 if the total grew by more than this, such as 5%, beyond the sampling error
    #[arg(long, value_name = "PERCENT", requires = "base", allow_hyphen_values = true)]
    fail_over: Option<Limit>,
    /// Show this many rows in each list
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Keep only the stacks with this text in a function, file or library; may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Let rows lead with the lines of installed packages too, and not only with your own
    #[arg(long)]
    libraries: bool,
    /// Show only this process; may be repeated
    #[arg(long)]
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Measure {
    /// Bytes allocated
    Allocated,
    /// Blocks allocated
    Count,
    /// Bytes live when the heap was largest
    Peak,
    /// Bytes live at the end, or when a snapshot was taken
    Live,
    /// The PSS of all the processes: in a snapshot now, and otherwise at its highest
    Resident,
}

impl Measure {
    /// What the sites are ranked by.
    fn metric(self, profile: &Profile) -> Metric {
        match self {
            Self::Resident if profile.is_running() => Metric::Live,
            Self::Resident => Metric::Peak,
            _ => Metric::ALL[self as usize],
        }
    }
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

    fn write(self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let columns = summary::columns_of(io::stdout());
        let Report { profile, metric, top, .. } = report;
        if self == Self::Text && report.is_by_resident && report.base.is_none() {
            writeln!(out, "{} {}\n", Bytes(profile.pss_bytes().unwrap_or(0)), profile.pss_title())?;
        }
        match (self, &report.base) {
            (Self::Text, None) => {
                out.write_all(summary::render_by(profile, *metric, *top, columns).as_bytes())
            }
            (Self::Text, Some(base)) => {
                out.write_all(changes::render(report, base, columns).as_bytes())
            }
            (Self::Json, _) => json::write(report, &mut out),
            (Self::Html, _) => html::write(report, &mut out),
            (Self::Pprof, _) => {
                pprof::write(profile, report.base.as_ref(), *metric, report.caveats(), &mut out)
            }
            (Self::Folded, _) => folded::write(report, &mut out),
        }?;
        out.flush()
    }
}

pub fn execute(args: Args) -> Result<i32> {
    let format = args.format.or(args.output.as_deref().and_then(Format::of_file));
    let format = format.unwrap_or(Format::Text);
    if format == Format::Pprof && args.top.is_some() {
        return Err(usage("--top does not apply to pprof, which has -nodecount"));
    }
    if let Some(missing) = args.debug_dir.iter().find(|folder| !folder.is_dir()) {
        return Err(usage(format!("--debug-dir: {} is not a folder", missing.display())));
    }
    let destination = args.destination(format)?;
    let report = args.report(format)?;
    if matches!(format, Format::Folded | Format::Pprof) {
        report.caveats().iter().for_each(|caveat| output::warn(output::printable(caveat)));
    }
    match destination {
        Some(file) => file.write_with(|out| format.write(&report, out))?,
        None => output::print_with(|out| format.write(&report, out))?,
    }
    let Some(limit) = args.fail_over else { return Ok(0) };
    let (failed, verdict) = limit.judge(&report, args.metric.is_none());
    output::warn(verdict);
    Ok(failed.into())
}

impl Args {
    fn report(&self, format: Format) -> Result<Report> {
        let (latest, earlier) = match &self.files[..] {
            [only] => (only.clone(), Vec::new()),
            several => series::latest_run(several)?,
        };
        let profile = self.load(&latest)?;
        let is_absent = |pid: &&u32| profile.processes.iter().all(|process| process.pid != **pid);
        if let Some(pid) = self.pid.iter().find(is_absent) {
            return Err(usage(format!(
                "the profile has no process {pid}; --format json lists them"
            )));
        }
        let base_path = self.base.as_ref().or(earlier.first());
        let base = base_path.map(|path| self.load(path)).transpose()?;
        let is_one_run = base.as_ref().is_some_and(|base| base.is_of_the_run_of(&profile));
        if base.is_some() && !is_one_run && !self.pid.is_empty() {
            return Err(usage("--pid with --base needs two snapshots of one run"));
        }
        let (mut profile, mut base) = (self.narrow(profile), base.map(|base| self.narrow(base)));
        if profile.sites().chain(base.iter().flat_map(Profile::sites)).next().is_none()
            && let Some(text) = self.filter.first()
        {
            return Err(usage(format!("--filter: no stack has '{}'", output::printable(text))));
        }
        let other_paths = match base_path.filter(|_| is_one_run) {
            Some(path) if earlier.is_empty() => series::numbered_like(path),
            Some(_) => earlier.clone(),
            None => Vec::new(),
        };
        let others =
            || other_paths.iter().filter_map(|path| Some(self.narrow(self.load(path).ok()?)));
        let asks_what_grew = matches!(format, Format::Text | Format::Html)
            && self.metric.is_none()
            && self.fail_over.is_none();
        if let Some(base) = base.as_ref().filter(|_| asks_what_grew) {
            profile = series::before_exit(base, others(), &profile).unwrap_or(profile);
        }
        if let Some(base) = base.as_mut().filter(|_| is_one_run) {
            generated::name_alike(&mut profile, base);
            workers::level(&mut profile, base);
        }
        let (top, metric) =
            (self.top.map(NonZeroUsize::get), self.metric.map(|it| it.metric(&profile)));
        let mut report = Report::new(profile, base, metric, top, format != Format::Text);
        if self.metric == Some(Measure::Resident) {
            report.judge_by_resident()?;
        }
        report.profile.notes.extend(filter::note(&self.filter));
        if let Some(base) = &report.base {
            report.series = Series::between(base, others(), &report.profile);
        }
        Ok(report)
    }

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
        if self.base.iter().chain(&self.files).any(is_output) {
            return Err(usage(format!("writing {} would destroy the profile", path.display())));
        }
        OutputFile::check(path).map(Some)
    }

    fn load(&self, path: &Path) -> Result<Profile> {
        let mut profile = file::load(path)?;
        if !self.debug_dir.is_empty() {
            Symbolizer::with_debug_folders(self.debug_dir.clone()).name_frames(&mut profile.code);
        }
        Symbolizer::with_debug_folders(self.debug_dir.clone()).ask_servers(&mut profile.code);
        Ok(profile)
    }

    fn narrow(&self, mut profile: Profile) -> Profile {
        profile.processes.retain(|process| self.pid.is_empty() || self.pid.contains(&process.pid));
        profile.other_pss_bytes *= u64::from(self.pid.is_empty());
        profile.forget_the_dead();
        profile.code.shows_packages = self.libraries;
        filter::apply(&self.filter, &mut profile);
        profile
    }
}
