//! `mishim profile`.

mod member;
mod running;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::protocol::profile::{MAX_SAMPLE_BYTES, extension_bytes};
use crate::protocol::settings::Key;
use crate::runner::base::files::OutputFile;
use crate::runner::base::units::{self, Bytes};
use crate::runner::base::{http, output};
use crate::runner::config::SettingArgs;
use crate::runner::launch::Launch;
use crate::runner::os::process_tree;
use crate::runner::profile::background;
use crate::runner::profile::capture::Capture;
use crate::runner::profile::guard::{self, Guard, Sessions};
use crate::runner::profile::memory_alarm::{MemoryAlarm, Threshold};
use crate::runner::profile::publish::{default_name, publish};
use crate::runner::profile::runtimes::Switches;
use crate::runner::profile::series::Series;
use crate::runner::profile::tables::{self, Plan, Start};
use crate::runner::session::{CountedRun, Session};

const SAMPLED_TABLE_BYTES: u64 = 256 << 20;
const EXACT_TABLE_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("series").multiple(true)))]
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
    /// Save a numbered snapshot this often, such as 30s; FILE always holds the latest
    #[arg(long, value_name = "DURATION", value_parser = parse_every, group = "series")]
    every: Option<Duration>,
    /// Save one when all the processes pass a size such as 800M, or a share of their control
    /// group's limit such as 90%, and again at each further tenth of that
    #[arg(long, value_name = "SIZE|PERCENT", group = "series")]
    at_memory: Option<Threshold>,
    /// How many snapshots to keep: the first, and the latest ones
    #[arg(long, value_name = "N", default_value = "30", requires = "series", value_parser = clap::value_parser!(u32).range(2..))]
    keep: u32,
    /// Serve /metrics and /debug/pprof/heap; a bare port is on loopback
    #[arg(long, value_name = "[HOST:]PORT", value_parser = http::parse_address)]
    listen: Option<SocketAddr>,
    /// The service label of those metrics [default: the systemd unit, or the program]
    #[arg(long, value_name = "NAME", requires = "listen")]
    service: Option<String>,
    /// Leave the options of Node and Java, and Arrow's choice of allocator, as they are
    #[arg(long, conflicts_with = "pid")]
    no_runtime_options: bool,
    /// Sample a running process that has the library loaded, and its descendants
    #[arg(long, conflicts_with_all = ["command", "wait_all", "config"], conflicts_with_all = Key::ALL.iter().map(|key| key.name()))]
    pid: Option<u32>,
    /// Sample only that process, and the children that it forks meanwhile
    #[arg(long, requires = "pid", conflicts_with = "command")]
    no_children: bool,
    /// How long to sample that process, such as 30s [default: until Ctrl-C or its end]
    #[arg(long, requires = "pid", conflicts_with = "command", value_parser = units::parse_duration)]
    duration: Option<Duration>,
    /// Sample that process without checking its seccomp filter, which may kill it
    #[arg(long, requires = "pid", conflicts_with = "command")]
    ignore_seccomp: bool,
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
    #[arg(required_unless_present = "pid", trailing_var_arg = true, value_name = "CMD")]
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

fn parse_every(text: &str) -> Result<Duration, &'static str> {
    let every = Some(units::parse_duration(text)?).filter(|it| it.as_millis() >= 100);
    every.ok_or("expected at least 100ms")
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

    /// Also begins to serve the pages.
    fn guard(&self, latest: &Path, sessions: &Sessions) -> Result<Guard> {
        let has_series = self.every.is_some() || self.at_memory.is_some();
        let series = has_series.then(|| Series::new(latest, self.keep as usize)).transpose()?;
        let alarm = self.at_memory.map(|it| MemoryAlarm::new(it, sessions.root)).transpose()?;
        if let Some(address) = self.listen {
            guard::serve(http::Server::bind(address)?, sessions, self.service.clone())?;
        }
        Ok(Guard { series, every: self.every, alarm })
    }
}

pub fn execute(args: Args) -> Result<i32> {
    if let Some(pid) = args.pid {
        return running::profile(&args, pid).map(|()| 0);
    }
    let (choices, plan) = (args.settings.choices()?, args.plan());
    let settings = choices.settings();
    let usual_path = || default_name(args.command[0].as_ref(), std::process::id()).into();
    let path: PathBuf = args.output.clone().unwrap_or_else(usual_path);
    let (file, sessions) = (OutputFile::check(&path)?, Sessions::under(std::process::id()));
    let guard = args.guard(&path, &sessions)?;
    let mut launch = Launch::prepare(&choices, args.command)?;
    let session =
        Session::create(extension_bytes(plan.table_bytes as usize), &mut launch.environment)?;
    tables::initialize(&session, &plan, Start::now())?;
    let command = launch.arguments.iter().map(|word| word.to_string_lossy().into_owned());
    let mut capture = Capture::new(&session, command.collect())?;
    if !args.no_runtime_options {
        capture.switches = Switches::turn_on(&launch.arguments, &mut launch.environment);
    }

    let (wait_all, watch_memory) = (args.wait_all, settings.stats);
    let counted = CountedRun {
        launch: &launch,
        session: &session,
        settings: &settings,
        wait_all,
        watch_memory,
    };
    let (ending, snapshot) = background::during(&mut capture, sessions.open(), || {
        guard.during(&sessions, || counted.run())
    })?;
    if settings.stats {
        output::tell("\n");
    }
    ensure!(
        !snapshot.processes.is_empty(),
        "no profile was saved; the command ended with {}",
        ending.status
    );
    let family = process_tree::family(sessions.root);
    let mut profile = match ending.others_running {
        true => capture.now(),
        false => capture.profile(&snapshot, false),
    };
    capture.remove_files();
    guard::add_other_processes(&mut profile, sessions.root, &family);
    profile.note_status(std::process::id(), ending.status);
    publish(profile, &file, &path)?;
    ending.warn_if_others_running();
    Ok(ending.pass_on())
}
