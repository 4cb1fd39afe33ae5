//! `mishim doctor`.

mod command;
mod diagnosis;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::ffi::OsString;

use anyhow::Result;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;

use crate::runner::base::output;
use crate::runner::config::Choices;
use crate::runner::inspect::Severity;

#[derive(clap::Args)]
#[command(after_help = "With neither a command nor --pid, it checks the machine.")]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Check whether a running process uses the shim, and how much of its heap is on huge pages
    #[arg(long, conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
    /// Check whether a preload can help this command, without running it
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn execute(args: Args) -> Result<i32> {
    let (choices, mistake) = match Choices::from_variables() {
        Ok(choices) => (choices, None),
        Err(error) => (Choices::default(), Some(error)),
    };
    let mut diagnosis = match args.pid {
        Some(pid) => system::process(pid)?,
        None if args.command.is_empty() => system::machine(&choices.settings()),
        None => command::check(&args.command, &choices.settings())?,
    };
    diagnosis.findings.extend(mistake.map(|error| {
        Severity::Warning.finding("bad-variable", format!("{error:#}"), "correct or unset it")
    }));
    output::print(if args.json { diagnosis.json() } else { diagnosis.text() })?;
    Ok(0)
}
