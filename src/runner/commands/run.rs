//! `mishim run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::Result;

use crate::protocol::settings::Settings;
use crate::runner::base::failure;
use crate::runner::base::files::OutputFile;
use crate::runner::config::SettingArgs;
use crate::runner::launch::{Launch, supervise};
use crate::runner::session::{self, CountedRun, Session};

#[derive(clap::Parser)]
pub struct Args {
    /// Write the counters of every process to this file
    #[arg(long, value_name = "FILE")]
    stats_json: Option<PathBuf>,
    /// Wait for every descendant, such as a daemon, and not only for the command
    #[arg(long)]
    wait_all: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    settings: SettingArgs,
}

pub fn execute(args: Args) -> Result<i32> {
    if args.wait_all {
        crate::runner::os::require("--wait-all")?;
    }
    let choices = args.settings.choices()?;
    let settings = choices.settings();
    let json_file = args.stats_json.as_deref().map(OutputFile::check).transpose()?;
    let launch = Launch::prepare(&choices, args.command)?;
    if settings.stats || json_file.is_some() {
        run_counted(launch, &settings, json_file, args.wait_all)
    } else if args.wait_all {
        Ok(supervise::run(&launch, true, || supervise::NO_TICK)?.pass_on())
    } else {
        Err(failure::cannot_run(launch.program(), &launch.command().exec()))
    }
}

fn run_counted(
    mut launch: Launch,
    settings: &Settings,
    json_file: Option<OutputFile>,
    wait_all: bool,
) -> Result<i32> {
    let session = Session::create(0, &mut launch.environment)?;
    let (ending, snapshot) =
        CountedRun { launch: &launch, session: &session, settings, wait_all, watch_memory: true }
            .run()?;
    ending.warn_if_others_running();
    if let Some(file) = json_file {
        file.write(session::render_json(&snapshot, ending.others_running).as_bytes())?;
    }
    Ok(ending.pass_on())
}
