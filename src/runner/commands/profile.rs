//! `mishim profile`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::protocol::profile::{MAX_SAMPLE_BYTES, View, extension_bytes};
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::base::units::{self, Bytes};
use crate::runner::config::SettingArgs;
use crate::runner::launch::Launch;
use crate::runner::profile::recording::{self, Profile, Symbolizer};
use crate::runner::profile::tables::{self, Plan};
use crate::runner::profile::{assemble, module_files};
use crate::runner::session::{CountedRun, Session};

const SAMPLED_TABLE_BYTES: u64 = 256 << 20;
const EXACT_TABLE_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// Record every allocation, not a sample
    #[arg(long, conflicts_with_all = ["sample_bytes", "seed"])]
    exact: bool,
    /// The mean number of allocated bytes between samples
    #[arg(long, value_name = "SIZE", default_value = "256K", value_parser = size_within(1..=MAX_SAMPLE_BYTES))]
    sample_bytes: u64,
    /// Where to save the profile [default: mishim-PROGRAM-PID.profile]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Wait for every descendant, such as a daemon, and not only for the command
    #[arg(long)]
    wait_all: bool,
    /// Choose the samples by this seed [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The limit on the memory for stacks [default: 256M, or 1G with --exact]
    #[arg(long, value_name = "SIZE", value_parser = size_within(128 << 10..=32 << 30))]
    table_size: Option<u64>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    settings: SettingArgs,
}

fn size_within(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| match units::parse_size(text)? {
        size if range.contains(&size) => Ok(size),
        _ => Err(format!(
            "expected a size between {} and {}",
            Bytes(*range.start()),
            Bytes(*range.end())
        )),
    }
}

impl Args {
    fn plan(&self) -> Plan {
        let usual_bytes = if self.exact { EXACT_TABLE_BYTES } else { SAMPLED_TABLE_BYTES };
        Plan {
            sample_bytes: (!self.exact).then_some(self.sample_bytes),
            seed: self.seed.unwrap_or_else(|| fastrand::u64(..)),
            table_bytes: self.table_size.unwrap_or(usual_bytes),
        }
    }

    fn output_path(&self) -> PathBuf {
        self.output.clone().unwrap_or_else(|| {
            let program = Path::new(&self.command[0]).file_name().unwrap_or_default();
            let plain = |c: &char| c.is_alphanumeric() || "._-+".contains(*c);
            let name: String = program.to_string_lossy().chars().filter(plain).take(40).collect();
            format!("mishim-{name}-{}.profile", std::process::id()).into()
        })
    }
}

pub fn execute(args: Args) -> Result<i32> {
    let (choices, plan, path) = (args.settings.choices()?, args.plan(), args.output_path());
    let settings = choices.settings();
    let file = OutputFile::check(&path)?;
    let mut launch = Launch::prepare(&choices, args.command)?;
    let session =
        Session::create(extension_bytes(plan.table_bytes as usize), &mut launch.environment)?;
    let view = View::new(session.extension()).context("the session has no room for a profile")?;
    tables::initialize(view.header, &plan);

    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (wait_all, watch_memory) = (args.wait_all, settings.stats);
    let counted = CountedRun {
        launch: &launch,
        session: &session,
        settings: &settings,
        wait_all,
        watch_memory,
    };
    let (ending, snapshot) = module_files::keep_during(view, || counted.run())?;
    if settings.stats {
        output::tell("\n");
    }
    ensure!(
        !snapshot.processes.is_empty(),
        "no profile was saved; the command ended with {}",
        ending.status
    );
    let run = Profile {
        command: launch.arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        started_unix_ns: started.as_nanos() as u64,
        duration_ns: ending.elapsed.as_nanos() as u64,
        sample_bytes: plan.sample_bytes,
        ..Profile::default()
    };
    let mut profile = assemble::complete(run, view, &snapshot, ending.others_running);
    profile.note_status(std::process::id(), ending.status);
    Symbolizer::default().ask_servers(&mut profile.code);
    publish(&profile, &file, &path)?;
    ending.warn_if_others_running();
    Ok(ending.pass_on())
}

/// The summary comes first, so that a failure to save does not lose it as well.
fn publish(profile: &Profile, file: &OutputFile, path: &Path) -> Result<()> {
    output::tell(&recording::summary::render(profile));
    recording::file::save(profile, file)?;
    let path = output::printable(&shell_words::quote(&path.to_string_lossy()));
    output::tell(&format!(
        "\nSaved. To explore it: mishim report {path} --format html -o profile.html\n"
    ));
    Ok(())
}
