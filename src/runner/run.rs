//! `mishim run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::Result;

use super::failure;
use super::launch::Launch;
use super::setting_args::SettingArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: SettingArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn execute(args: Args) -> Result<i32> {
    let launch = Launch::prepare(&args.settings.choices()?, args.command)?;
    Err(failure::cannot_run(launch.program(), &launch.command().exec()))
}
